# Sourced by the checks that need a fresh Debian. They run as root, and need debootstrap.
# DEBIAN_MIRROR picks a mirror other than debootstrap's own.
# shellcheck shell=sh

if [ "$(id -u)" != 0 ] || ! command -v debootstrap >/dev/null; then
    echo "This check needs root, and debootstrap: run 'make chroot-deps'" >&2
    exit 1
fi

scratch=$(mktemp -d "${TMPDIR:-/var/tmp}/massline-chroot.XXXXXX")
trap 'rm -rf --one-file-system "$scratch"' EXIT
trap 'exit 1' INT TERM

# Usage: new_chroot NAME SUITE [ARCHIVE]
# The smallest Debian and make, with the archive's source in /src.
new_chroot() {
    debootstrap --variant=minbase --include=make "$2" "$scratch/$1" \
        ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
    # No package may start a service.
    printf '#!/bin/sh\nexit 101\n' >"$scratch/$1/usr/sbin/policy-rc.d"
    chmod +x "$scratch/$1/usr/sbin/policy-rc.d"
    # Nothing here needs to outlast a crash.
    echo force-unsafe-io >"$scratch/$1/etc/dpkg/dpkg.cfg.d/scratch"
    mkdir "$scratch/$1/src"
    [ $# = 2 ] || tar -xzf "$3" -C "$scratch/$1/src" --strip-components=1
}

# Usage: in_chroot NAME < SCRIPT
# Its mounts and processes live in namespaces of their own, and end with it. The folder becomes the
# namespace's root, since a process in a mere chroot may make no user namespace.
in_chroot() {
    cat >"$scratch/$1/script"
    # shellcheck disable=SC2016 # The inner shell expands these.
    unshare --mount --pid --fork --kill-child sh -ec '
        mount --bind "$1" "$1"
        mount -t proc proc "$1/proc"
        mount --rbind /dev "$1/dev"
        mount --rbind /sys "$1/sys"
        cd "$1"
        mount --move . /
        exec env -i HOME=/root PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive \
            chroot . sh -c "cd /src && sh -ex /script; exit"' sh "$scratch/$1" </dev/null
}
