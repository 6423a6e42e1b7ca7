#!/bin/sh
. "$(dirname "$0")/../../build.sh"
# A frame pointer would repair the caller's stack, so these flags override OPT.
libraries pool -m32 pool.cc
linked pool -m32 -O2 -fomit-frame-pointer main.cc
