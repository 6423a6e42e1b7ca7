#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library net net.c
twins main.c -lnet
