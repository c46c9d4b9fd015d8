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
