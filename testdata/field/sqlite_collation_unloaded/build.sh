#!/bin/sh
# Usage: build.sh OUTDIR
set -eu
mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")"
flags="-O2 -g -Wall -pthread ${EXTRA_FLAGS:-}"
gcc $flags -fPIC -shared -s natsort.c -o "$out/libnatsort.so" -lsqlite3
g++ $flags main.cpp -o "$out/bad" -lsqlite3 -Wl,-rpath,'$ORIGIN'
g++ $flags -DFIXED main.cpp -o "$out/good" -lsqlite3 -Wl,-rpath,'$ORIGIN'
