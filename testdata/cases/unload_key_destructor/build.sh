#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries cache cache.c
hosts cache main.c
