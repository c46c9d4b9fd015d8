TEST_PACKAGES += bash-completion groff-base
LINT_PACKAGES += libopenmpi-dev
TEST_FULL_PACKAGES += dpkg-dev git gnat lintian openmpi-bin libopenmpi-dev python3-roslaunch \
	rosout stockfish
