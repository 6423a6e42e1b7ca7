#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library notify notify.c
compile good main.c -lnotify
