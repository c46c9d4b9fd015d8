# gcc-multilib would displace the cross compilers.
TEST_PACKAGES += libmimalloc2.0 libtcmalloc-minimal4 mount passwd procps strace \
	$(if $(filter x86_64,$(PROCESSOR)),lib32gcc-12-dev libc6-dev-i386)
TEST_FULL_PACKAGES += clang gdb git golang-go libclang-rt-dev nodejs perl redis-server redis-tools
