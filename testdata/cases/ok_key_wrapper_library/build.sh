#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library portable portable.c
library client client.c -lportable
compile good main.c -lclient -lportable
