#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library slots slots.c
compile good main.c -lslots
