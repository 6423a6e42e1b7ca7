#!/bin/sh
. "$(dirname "$0")/../../build.sh"
# shellcheck disable=SC2046
twins -fPIC main.cc $(pkg-config --cflags --libs Qt5Core)
