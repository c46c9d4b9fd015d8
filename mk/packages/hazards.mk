# gcc-multilib would displace the cross compilers. N is gcc's version.
TEST_PACKAGES += libcap2-bin mount passwd procps strace \
	$(if $(filter x86_64,$(PROCESSOR)),lib32gcc-N-dev libc6-dev-i386)
TEST_FULL_PACKAGES += clang gdb git golang-go libclang-rt-dev nodejs perl redis-server redis-tools
