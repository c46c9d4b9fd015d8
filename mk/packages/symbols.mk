BUILD_PACKAGES += libdeflate-dev libzstd-dev
TEST_PACKAGES += clang dwz libc6-dbg tmux xz-utils
TEST_FULL_PACKAGES += chromium chromium-driver firefox-esr python3-selenium debuginfod
