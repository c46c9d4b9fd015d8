TEST_PACKAGES += g++ jq perl sqlite3 strace libjemalloc2 libtcmalloc-minimal4 libmimalloc2.0
