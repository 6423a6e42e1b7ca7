#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries timer timer.cc -fvisibility=hidden -fvisibility-inlines-hidden
hosts timer main.c
