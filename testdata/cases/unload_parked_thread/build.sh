#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries watch watch.c
hosts watch main.c
