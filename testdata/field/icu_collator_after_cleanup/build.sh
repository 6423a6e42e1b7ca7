#!/bin/sh
# Usage: build.sh OUTDIR
set -eu
mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")"
flags="-O2 -g -Wall -pthread ${EXTRA_FLAGS:-}"
libs="-licui18n -licuuc"
g++ $flags main.cpp -o "$out/bad" $libs
g++ $flags -DFIXED main.cpp -o "$out/good" $libs
