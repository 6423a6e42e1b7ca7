#!/bin/sh
. "$(dirname "$0")/../../build.sh"
CC=musl-gcc
twins main.c
