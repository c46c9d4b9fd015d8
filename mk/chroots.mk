# Checks in a fresh Debian, outside CI: they need root and download some hundred megabytes.

.PHONY: check-minimal-debian check-aarch64

check-minimal-debian: dist ## as root: build, test and install on a Debian that has only make
	scripts/check-minimal-debian.sh $(ARCHIVE)

check-aarch64: dist ## as root: cross-compile, and profile under qemu-user
	scripts/check-aarch64.sh $(ARCHIVE) $(filter %-dev,$(BUILD_PACKAGES))
