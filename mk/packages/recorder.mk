# The allocators' -dev packages keep their names from one release to the next.
TEST_PACKAGES += g++ jq perl sqlite3 strace libjemalloc-dev libgoogle-perftools-dev libmimalloc-dev
