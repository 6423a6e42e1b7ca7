#!/bin/sh
. "$(dirname "$0")/../../build.sh"
compile good main.c
