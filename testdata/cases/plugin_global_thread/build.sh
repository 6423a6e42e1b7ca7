#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library sensor sensor.cc
twins main.c
