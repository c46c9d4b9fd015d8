#!/bin/sh
# Usage: check-compilers.sh FOLDER
# Builds and tests massline with conda-forge's current gcc and clang, which it installs in FOLDER.
set -eu

if ! command -v micromamba >/dev/null; then
    echo "This check needs micromamba" >&2
    exit 1
fi
mkdir -p "$1"
folder=$(realpath "$1")

# They come with an old C library of their own, so they are pointed at the system's.
triplet=$(gcc -print-multiarch)
system="--sysroot=/ -B/usr/lib/$triplet -idirafter /usr/include/$triplet"

# Usage: check COMPILER OPTIONS
check() {
    micromamba create --quiet --yes --prefix "$folder/$1" --override-channels \
        --channel conda-forge "$1"
    "$folder/$1/bin/$1" --version | head -n 1
    ${MAKE:-make} test BUILD="$folder/$1-build" CC="$folder/$1/bin/$1 $system $2" \
        CFLAGS='-O2 -g -Werror'
}

check gcc "-Wl,-rpath-link,/usr/lib/$triplet"
check clang "--no-default-config --gcc-toolchain=/usr -Qunused-arguments"
