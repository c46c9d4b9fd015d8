#!/bin/sh
# Usage: check-minimal-debian.sh ARCHIVE
# Shows that plain make names what is missing, and that the Debian package lacks no dependency.
set -eu
. scripts/chroot.sh

new_chroot source bookworm "$1"
in_chroot source <<'END'
make 2>&1 | grep 'cannot be built without'
make -j"$(nproc)" deps demo
scripts/install-packages.sh dpkg-dev >/dev/null
make deb
END

new_chroot package bookworm
cp "$scratch"/source/src/build/*.deb "$scratch/source/src/build/samples/spike" \
    "$scratch/package/src"
in_chroot package <<'END'
apt-get update -qq
apt-get install -qq --yes --no-install-recommends ./*.deb >/dev/null
massline run --unwinder=libunwind ./spike
massline report | grep 'spike\.c:'
rm massline.*.json massif.out.*
env LD_PRELOAD=/usr/lib/libmassline.so ./spike
massline report massline.*.json | grep 'spike\.c:'
END
