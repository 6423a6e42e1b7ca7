#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries script script.c
hosts script main.c
