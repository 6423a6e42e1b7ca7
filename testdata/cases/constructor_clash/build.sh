#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library image image.cc
library codec codec.cc
library codec_fixed codec.cc -fvisibility=hidden
compile bad main.c -Wl,--no-as-needed -limage -lcodec
compile good main.c -Wl,--no-as-needed -limage -lcodec_fixed
