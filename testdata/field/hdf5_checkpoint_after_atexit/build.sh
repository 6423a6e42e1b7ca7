#!/bin/sh
# Usage: build.sh OUTDIR
set -eu
mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")"
flags="-O2 -g -Wall -pthread ${EXTRA_FLAGS:-}"
g++ $flags -I/usr/include/hdf5/serial main.cpp -o "$out/bad" -lhdf5_serial
g++ $flags -DFIXED -I/usr/include/hdf5/serial main.cpp -o "$out/good" -lhdf5_serial
