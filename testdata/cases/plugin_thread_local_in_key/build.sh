#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries stats stats.cc
hosts stats main.c
