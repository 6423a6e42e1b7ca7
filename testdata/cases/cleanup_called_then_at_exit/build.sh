#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries net net.c
linked net main.c
