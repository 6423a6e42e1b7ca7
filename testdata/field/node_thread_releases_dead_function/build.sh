#!/bin/sh
. "$(dirname "$0")/../../build.sh"
addon jobs addon.c -Wl,-z,nodelete
scripts node main.js
