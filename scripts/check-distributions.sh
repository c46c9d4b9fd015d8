#!/bin/sh
# Usage: check-distributions.sh ARCHIVE SUITE...
# Types a newcomer's two commands on each of these Debian releases, with nothing on it but make.
set -eu
. scripts/chroot.sh

archive=$1
shift
failed=
for suite; do
    echo "Checking Debian $suite"
    new_chroot "$suite" "$suite" "$archive"
    in_chroot "$suite" <<'END' || failed="$failed $suite"
make -j"$(nproc)" deps demo
make -j"$(nproc)" test-deps test
END
    rm -rf --one-file-system "${scratch:?}/$suite"
done
[ -n "$failed" ] || exit 0
echo "Failed on:$failed" >&2
exit 1
