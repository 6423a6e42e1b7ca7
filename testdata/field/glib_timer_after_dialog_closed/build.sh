#!/bin/sh
. "$(dirname "$0")/../../build.sh"
# shellcheck disable=SC2046
twins main.c $(pkg-config --cflags --libs gobject-2.0)
