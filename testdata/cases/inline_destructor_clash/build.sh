#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries render render.cc
linked render main.cc
