#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries runtime runtime.cc
linked runtime main.cc
