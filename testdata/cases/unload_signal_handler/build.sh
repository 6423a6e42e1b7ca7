#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries profiler profiler.c
hosts profiler main.c
