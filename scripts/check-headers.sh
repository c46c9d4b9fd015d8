#!/bin/sh
# Usage: check-headers.sh COMPILER HEADER:PACKAGE...
# Fails, naming the packages, unless the compiler finds every header.
set -eu

compiler=$1
shift
missing=
if $compiler --version >/dev/null 2>&1; then
    for pair; do
        echo "#include <${pair%:*}>" | $compiler -E -x c - >/dev/null 2>&1 ||
            missing="$missing ${pair#*:}"
    done
else
    missing=" gcc (the compiler '${compiler%% *}' does not run)"
fi
[ -n "$missing" ] || exit 0
echo "massline cannot be built without:$missing" >&2
echo "hint: on Debian or Ubuntu, 'make deps' installs all that the build needs" >&2
exit 1
