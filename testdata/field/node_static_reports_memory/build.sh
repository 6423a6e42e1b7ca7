#!/bin/sh
. "$(dirname "$0")/../../build.sh"
addon transfers addon.cc
scripts node main.js
