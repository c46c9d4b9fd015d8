TEST_PACKAGES += jq libc6-dbg python3-jsonschema valgrind
TEST_FULL_PACKAGES += clang libclang-rt-dev heaptrack massif-visualizer x11-utils xvfb
