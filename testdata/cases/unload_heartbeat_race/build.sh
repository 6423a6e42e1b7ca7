#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries beacon beacon.c
hosts beacon main.c
