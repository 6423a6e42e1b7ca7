#!/bin/sh
. "$(dirname "$0")/../../build.sh"
# With this flag std::cout stays in libstdc++ on x86-64, as it always does on arm64.
twins -fPIC main.cc
