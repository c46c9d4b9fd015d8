#!/bin/sh
# Usage: check-toolchain.sh COMPILER HEADER:PACKAGE...
# Fails, naming the packages, unless the compiler finds every header and the C library will do.
set -eu

compiler=$1
shift

compiles() {
    $compiler -fsyntax-only -x c - >/dev/null 2>&1
}

missing=
if $compiler --version >/dev/null 2>&1; then
    for pair; do
        echo "#include <${pair%:*}>" | compiles || missing="$missing ${pair#*:}"
    done
else
    missing=" gcc"
    echo "The compiler '${compiler%% *}' does not run" >&2
fi
if [ -n "$missing" ]; then
    # shellcheck disable=SC2086 # One word for each package.
    echo "massline cannot be built without: $("${0%/*}"/install-packages.sh --names $missing)" >&2
    echo "hint: 'make deps' installs all that the build needs" >&2
    exit 1
fi

# The version does not tell: RHEL 9 has added the function to its glibc 2.34.
if ! printf '#include <dlfcn.h>\nint size = sizeof &_dl_find_object;\n' | compiles; then
    echo "massline cannot be built: this C library lacks _dl_find_object" >&2
    echo "hint: it came with glibc 2.35, and with RHEL 9.7" >&2
    exit 1
fi
