#!/bin/sh
. "$(dirname "$0")/../../build.sh"
addon widgets addon.c
scripts node main.js
