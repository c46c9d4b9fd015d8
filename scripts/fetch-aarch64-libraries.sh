#!/bin/sh
# Usage: fetch-aarch64-libraries.sh FOLDER
# Unpacks Debian's arm64 libunwind into the folder. Installing it could upgrade the host's libc, so
# apt works on package lists of its own, and needs no root.
set -eu

mkdir -p "$1"
folder=$(cd "$1" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial
touch status

apt_for_arm64() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$scratch" \
        -o Dir::State::Lists="$scratch/lists" -o Dir::State::Status="$scratch/status" \
        -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)" "$@"
}

# An unrelated source that is down should not stop us; the next step fails if it matters.
apt_for_arm64 update || true
apt_for_arm64 download libunwind-dev libunwind8 liblzma5
for package in *.deb; do
    dpkg-deb --extract "$package" "$folder"
done
