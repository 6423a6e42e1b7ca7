#!/bin/sh
. "$(dirname "$0")/../../build.sh"
extension store store.c -lleveldb
scripts /usr/bin/python3 main.py
