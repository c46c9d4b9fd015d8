#!/bin/sh
# Usage: install-packages.sh PACKAGE...
# Installs those of the Debian packages that are missing, with sudo only when not root.
set -eu

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. Install its equivalents of: $*" >&2
    exit 1
fi

missing=
for package; do
    # shellcheck disable=SC2016 # The braces are dpkg-query's.
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
        grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" != 0 ]; then
    as_root=sudo
    if ! command -v sudo >/dev/null; then
        echo "There is no sudo. As root, run: apt-get install$missing" >&2
        exit 1
    fi
fi

echo "Installing:$missing"
# An unrelated source that is down should not stop us; the next step fails if it matters.
$as_root apt-get update -qq || true
# shellcheck disable=SC2086 # One word for each package.
$as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=300 $missing </dev/null
