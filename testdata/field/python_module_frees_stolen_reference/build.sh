#!/bin/sh
. "$(dirname "$0")/../../build.sh"
extension codec codec.c
scripts /usr/bin/python3 main.py
