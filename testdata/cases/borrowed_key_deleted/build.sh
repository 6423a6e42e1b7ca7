#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library vm vm.c
twins main.cc -lvm
