# Only the targets named *deps install anything.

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
