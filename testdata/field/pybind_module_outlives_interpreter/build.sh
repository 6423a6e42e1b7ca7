#!/bin/sh
. "$(dirname "$0")/../../build.sh"
# shellcheck disable=SC2046
twins -fvisibility=hidden main.cc $(/usr/bin/python3-config --includes --ldflags --embed)
