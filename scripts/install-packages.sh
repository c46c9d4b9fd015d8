#!/bin/sh
# Usage: install-packages.sh [--names] PACKAGE...
# Takes Debian's names. Installs those packages that are missing, with apt-get, dnf or pacman, and
# with sudo only when not root. --names only prints what this system calls them.
set -eu

has() {
    command -v "$1" >/dev/null
}

# Usage: translate COLUMN PACKAGE...
translate() {
    column=$1
    shift
    echo "$*" | awk -v column="$column" '
        NR == FNR { names[$1] = $column; next }
        { for (i = 1; i <= NF; i++) printf "%s ", ($i in names) ? names[$i] : $i }
    ' "${0%/*}/package-names.txt" - | sed 's/,/ /g; s/- //g'
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@" </dev/null
    elif has sudo; then
        sudo "$@" </dev/null
    else
        echo "There is no sudo. As root, run: $*" >&2
        exit 1
    fi
}

apt_has() {
    # shellcheck disable=SC2016 # The braces are dpkg-query's.
    dpkg-query --show --showformat='${db:Status-Status}\n' "$(echo "$1" | with_gcc_version)" \
        2>/dev/null | grep -qx installed
}

with_gcc_version() {
    if [ -x /usr/bin/gcc ]; then
        sed "s/gcc-N/gcc-$(/usr/bin/gcc -dumpversion)/g"
    else
        sed "s/gcc-N/$(apt-cache depends gcc | grep -om1 'gcc-[0-9][0-9]*')/g"
    fi
}

apt_install() {
    # An unrelated source that is down should not stop us; the next step fails if it matters.
    (as_root apt-get update -qq) || true
    # shellcheck disable=SC2046 # One word for each package.
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
        -o DPkg::Lock::Timeout=300 $(echo "$*" | with_gcc_version)
}

dnf_has() {
    rpm --quiet --query "$1"
}

dnf_install() {
    as_root dnf install --assumeyes --setopt=install_weak_deps=False "$@" && return
    echo "hint: RHEL and its kin keep some of these in the repositories CRB and EPEL" >&2
    exit 1
}

pacman_has() {
    pacman --deptest "$1" >/dev/null
}

# No --refresh: Arch supports that only with a full upgrade, which is the user's to decide on.
pacman_install() {
    as_root pacman --sync --needed --noconfirm "$@" && return
    echo "hint: run 'pacman -Syu' first" >&2
    exit 1
}

names_only=false
if [ "${1-}" = --names ]; then
    names_only=true
    shift
fi
if has apt-get; then
    manager=apt packages=$*
elif has dnf; then
    manager=dnf packages=$(translate 2 "$@")
elif has pacman; then
    manager=pacman packages=$(translate 3 "$@")
else
    manager='' packages=$*
fi

if $names_only; then
    echo "$packages"
    exit
elif [ -z "$manager" ]; then
    echo "This system has no apt-get, dnf or pacman. Install its equivalents of: $*" >&2
    exit 1
fi

missing=
for package in $packages; do
    "${manager}_has" "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
echo "Installing:$missing"
# shellcheck disable=SC2086 # One word for each package.
"${manager}_install" $missing
