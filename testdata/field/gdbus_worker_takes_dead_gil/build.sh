#!/bin/sh
. "$(dirname "$0")/../../build.sh"
# shellcheck disable=SC2046
extension bus bus.c $(pkg-config --cflags --libs glib-2.0)
scripts /usr/bin/python3 main.py
