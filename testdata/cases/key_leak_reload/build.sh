#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries context context.c
hosts context main.c
