#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries store store.c
linked store main.c
