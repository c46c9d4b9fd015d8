# Checks on other systems and compilers. Each downloads some hundred megabytes.

DISTRIBUTIONS ?= bookworm trixie sid

.PHONY: check-distributions check-minimal-debian check-aarch64 check-compilers

check-distributions: dist | $(DEPS_GOALS) ## as root: build and test on a bare Debian 12, 13 and sid
	scripts/check-distributions.sh $(ARCHIVE) $(DISTRIBUTIONS)

check-minimal-debian: dist | $(DEPS_GOALS) ## as root: build and install on a Debian that has only make
	scripts/check-minimal-debian.sh $(ARCHIVE)

check-aarch64: dist | $(DEPS_GOALS) ## as root: cross-compile, and profile under qemu-user
	scripts/check-aarch64.sh $(ARCHIVE) $(filter %-dev,$(BUILD_PACKAGES))

check-compilers: | $(DEPS_GOALS) ## build and test with conda-forge's current gcc and clang
	scripts/check-compilers.sh $(BUILD)/compilers

# The library, cross-compiled, for tests under qemu-user. The native command reads its recordings.

AARCH64_BUILD = $(BUILD)/aarch64
AARCH64_ROOT = $(AARCH64_BUILD)/root
AARCH64_HEADERS = $(AARCH64_ROOT)/usr/include/aarch64-linux-gnu

.PHONY: aarch64-library bench-aarch64

$(AARCH64_HEADERS)/libunwind.h:
	scripts/fetch-aarch64-libraries.sh $(AARCH64_ROOT)

test-full-deps: $(AARCH64_HEADERS)/libunwind.h

# As distributions build it, with signed return addresses. The command's headers are not needed.
aarch64-library: $(AARCH64_HEADERS)/libunwind.h | $(DEPS_GOALS)
	@$(MAKE) --no-print-directory BUILD=$(AARCH64_BUILD) CC=aarch64-linux-gnu-gcc \
		CFLAGS='-O2 -g -Werror -mbranch-protection=standard' LDFLAGS= \
		CPPFLAGS='-isystem $(AARCH64_HEADERS)' REQUIRED_HEADERS=libunwind.h:libunwind-dev \
		$(AARCH64_BUILD)/lib/libmassline.so

test-full: aarch64-library

bench-aarch64: aarch64-library ## count the instructions added to a malloc and free pair on aarch64
	@MASSLINE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) tests/bench/count_aarch64.py
