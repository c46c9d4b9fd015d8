BUILD_PACKAGES += libdeflate-dev
TEST_PACKAGES += clang dwz libc6-dbg tmux
TEST_FULL_PACKAGES += chromium chromium-driver python3-selenium debuginfod
