#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries pool -m32 pool.cc
linked pool -m32 main.cc
