#!/bin/sh
# Prints layouts.json from the headers of some Python installations.
# Usage: layouts.sh PYTHON...
set -eu
dir=$(mktemp -d)
trap 'rm -r "$dir"' EXIT
separator='['
for python; do
    include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
    cc -I"$include" -I"$include/internal" -I"$include/internal/mimalloc" "$(dirname "$0")/layout.c" -o "$dir/layout"
    printf '%s\n' "$separator"
    "$dir/layout"
    separator=,
done
printf '\n]\n'
