#!/bin/sh
. "$(dirname "$0")/../../build.sh"
extension tables tables.c -lsqlite3
scripts /usr/bin/python3 main.py
