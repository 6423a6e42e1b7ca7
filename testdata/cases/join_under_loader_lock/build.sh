#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries player player.c
hosts player main.c
