TEST_FULL_PACKAGES += default-jdk-headless golang-go musl-tools nginx-light redis-server rustc
