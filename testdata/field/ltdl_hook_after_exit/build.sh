#!/bin/sh
# Usage: build.sh OUTDIR
set -eu
mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")"
flags="-O2 -g -Wall -pthread ${EXTRA_FLAGS:-}"
libs="-lltdl"
gcc $flags main.c -o "$out/bad" $libs
gcc $flags -DFIXED main.c -o "$out/good" $libs
