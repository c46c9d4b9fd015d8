#!/bin/sh
# Usage: check-aarch64.sh ARCHIVE PACKAGE...
# Cross-compiles against the arm64 builds of the packages, and profiles under qemu-user.
# It takes a chroot because those packages may upgrade the host's own libc.
set -eu
. scripts/chroot.sh

new_chroot cross bookworm "$1"
shift
in_chroot cross <<END
dpkg --add-architecture arm64
scripts/install-packages.sh gcc gcc-aarch64-linux-gnu g++-aarch64-linux-gnu qemu-user \
    python3-pytest libstdc++6:arm64 $(printf '%s:arm64 ' "$@") >/dev/null
make -j$(nproc) CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ CFLAGS='-O2 -g -Werror' \
    all samples
python3 -m pytest -q tests/aarch64/chroot_test_emulated.py
END
