#!/bin/sh
# Usage: install-conda.sh FOLDER PACKAGE...
# Installs packages of conda-forge in a folder of their own, unless that has been done.
set -eu

folder=$1
shift
[ "$(cat "$folder/.installed" 2>/dev/null)" != "$*" ] || exit 0
if ! command -v micromamba >/dev/null; then
    echo "Install micromamba (https://mamba.readthedocs.io), which fetches from conda-forge: $*" >&2
    exit 1
fi
echo "Installing from conda-forge: $*"
micromamba create --quiet --yes --no-pyc --prefix "$folder" \
    --override-channels --channel conda-forge "$@"
echo "$*" >"$folder/.installed"
