#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries gpu gpu.c
linked gpu main.c
