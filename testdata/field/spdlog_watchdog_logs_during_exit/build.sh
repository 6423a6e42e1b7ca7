#!/bin/sh
. "$(dirname "$0")/../../build.sh"
# shellcheck disable=SC2046
twins main.cc $(pkg-config --cflags --libs spdlog)
