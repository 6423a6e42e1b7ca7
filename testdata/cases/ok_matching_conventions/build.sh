#!/bin/sh
. "$(dirname "$0")/../../build.sh"
compile good -m32 main.c
