TEST_PACKAGES += python3-dev
TEST_FULL_PACKAGES += default-jdk-headless nodejs python3-dbg python3-numpy
