#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries parser parser.c
hosts parser main.c
