#!/bin/sh
. "$(dirname "$0")/../../build.sh"
addon watcher addon.c -Wl,-z,nodelete
scripts node main.js
