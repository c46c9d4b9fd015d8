# What each goal needs, by Debian's names. Only the targets named *deps install anything.

BUILD_PACKAGES = g++ gcc libc6-dev libcapstone-dev libdeflate-dev libdw-dev libelf-dev \
	libiberty-dev libjemalloc-dev libjson-c-dev libmicrohttpd-dev libncurses-dev libunwind-dev \
	libzstd-dev zlib1g-dev

# The allocators' -dev packages keep their names from one release to the next.
TEST_PACKAGES = bash-completion build-essential clang dwz g++ groff-base jq libc6-dbg \
	libcap2-bin libcmocka-dev libgoogle-perftools-dev libjemalloc-dev libmimalloc-dev lld mount \
	passwd perl procps python3 python3-dev python3-jsonschema python3-pytest \
	python3-pytest-xdist sqlite3 strace tmux valgrind xz-utils

# The adapter for GoogleTest, and GitHub's reader of Markdown.
TEST_PACKAGES += cmark-gfm libgtest-dev

# gcc-multilib would displace the cross compilers. N is gcc's version.
TEST_PACKAGES += $(if $(filter x86_64,$(PROCESSOR)),lib32gcc-N-dev libc6-dev-i386)

# flamegraph.pl comes with Devel::NYTProf, and pprof with Go.
TEST_FULL_PACKAGES = chromium chromium-driver clang debuginfod default-jdk-headless dpkg-dev \
	elfutils firefox-esr g++-aarch64-linux-gnu gdb git gnat golang-go graphviz heaptrack \
	libclang-rt-dev libdevel-nytprof-perl libopenmpi-dev lintian linux-perf massif-visualizer \
	musl-tools nginx-light nodejs openmpi-bin perl python3-dbg python3-greenlet python3-numpy \
	python3-roslaunch python3-selenium qemu-user redis-server redis-tools rosout rustc stockfish \
	x11-utils xvfb

# The control loop in tests/regions.
TEST_FULL_PACKAGES += libeigen3-dev

# The rest of the corpus in tests/harm/corpus.py.
TEST_FULL_PACKAGES += bc ed gawk libxml2-utils lua5.4 m4 openssl ripgrep shellcheck tcl zstd

# The leak check is tried on it.
TEST_FULL_PACKAGES += cmake

# It scrapes `massline serve`.
TEST_FULL_PACKAGES += prometheus

LINT_PACKAGES = clang clang-format clang-tidy flake8 libeigen3-dev libopenmpi-dev \
	node-typescript shellcheck

BENCH_PACKAGES = cmake default-jdk-headless gstreamer1.0-tools heaptrack jq ledger \
	libgoogle-perftools-dev libgoogle-perftools4 libjemalloc2 linux-perf lua5.4 nodejs perl \
	python3 redis-server redis-tools rustc sqlite3 stockfish time valgrind zstd

# HEADER:PACKAGE, so that plain `make` can name what is missing on any distribution.
REQUIRED_HEADERS = stdio.h:libc6-dev elfutils/libdw.h:libdw-dev libelf.h:libelf-dev \
	libiberty/libiberty.h:libiberty-dev json-c/json.h:libjson-c-dev curses.h:libncurses-dev \
	libunwind.h:libunwind-dev zlib.h:zlib1g-dev libdeflate.h:libdeflate-dev zstd.h:libzstd-dev \
	capstone/capstone.h:libcapstone-dev microhttpd.h:libmicrohttpd-dev

packages_for_deps = $(BUILD_PACKAGES)
packages_for_test-deps = $(BUILD_PACKAGES) $(TEST_PACKAGES)
packages_for_test-full-deps = $(packages_for_test-deps) $(TEST_FULL_PACKAGES)
packages_for_lint-deps = $(packages_for_test-deps) $(LINT_PACKAGES)
packages_for_chroot-deps = debootstrap debian-archive-keyring
packages_for_bench-deps = $(BUILD_PACKAGES) $(BENCH_PACKAGES)

.PHONY: deps test-deps test-full-deps lint-deps chroot-deps bench-deps install-packages

deps: install-packages ## install the packages that the build needs
test-deps: install-packages ## ... that `make test` needs
test-full-deps: install-packages ## ... that `make test-full` needs
lint-deps: install-packages ## ... that `make lint` needs
chroot-deps: install-packages ## ... that the checks in a fresh Debian need
bench-deps: install-packages ## ... that `make bench` needs

# One call for all the goals, since two package managers cannot run at once.
install-packages:
	@scripts/install-packages.sh $(sort $(foreach goal,$(DEPS_GOALS),$(packages_for_$(goal))))

$(TOOLCHAIN_CHECKED): | $(DEPS_GOALS)
	@scripts/check-toolchain.sh '$(CC) $(LANGUAGE) $(CPPFLAGS)' $(REQUIRED_HEADERS)
	@mkdir -p $(@D) && touch $@

# The interpreters from conda-forge that tests and the benchmark run.
CONDA_ENVS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/massline
export CONDA_ENVS

# Debian's own is the fifth.
OTHER_PYTHONS = 3.10 3.12 3.13 3.14

.PHONY: libcxx other-pythons memray

test-full-deps: libcxx other-pythons
bench-deps: memray

other-pythons:
	@$(foreach version,$(OTHER_PYTHONS), \
		scripts/install-conda.sh '$(CONDA_ENVS)/python$(version)' python=$(version) &&) true
	@scripts/install-conda.sh '$(CONDA_ENVS)/python3.14t' python-freethreading=3.14
	@scripts/install-conda.sh '$(CONDA_ENVS)/pyarrow' python=3.12 pyarrow-core

# Debian's libc++-dev would displace libunwind-dev. Later versions need a later clang than Debian 12's.
libcxx:
	@scripts/install-conda.sh '$(CONDA_ENVS)/libcxx' libcxx-devel=17

memray:
	@scripts/install-conda.sh '$(CONDA_ENVS)/memray' python=3.12 memray
