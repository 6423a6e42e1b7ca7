#!/bin/sh
. "$(dirname "$0")/../../build.sh"
extension markup markup.c
scripts /usr/bin/python3 main.py
