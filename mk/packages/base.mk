# Debian's names. The other files in this folder add what their own tests need.
BUILD_PACKAGES += gcc g++ libc6-dev libcapstone-dev libdw-dev \
	libelf-dev libiberty-dev libjemalloc-dev \
	libjson-c-dev libncurses-dev libunwind-dev zlib1g-dev
TEST_PACKAGES += build-essential libcmocka-dev python3 python3-pytest python3-pytest-xdist valgrind
TEST_FULL_PACKAGES += clang libclang-rt-dev
LINT_PACKAGES += clang clang-format clang-tidy flake8 node-typescript shellcheck

# HEADER:PACKAGE, so that plain `make` can name what is missing on any distribution.
REQUIRED_HEADERS += stdio.h:libc6-dev elfutils/libdw.h:libdw-dev libelf.h:libelf-dev \
	libiberty/libiberty.h:libiberty-dev json-c/json.h:libjson-c-dev curses.h:libncurses-dev \
	libunwind.h:libunwind-dev zlib.h:zlib1g-dev libdeflate.h:libdeflate-dev zstd.h:libzstd-dev \
	capstone/capstone.h:libcapstone-dev
