#!/bin/sh
. "$(dirname "$0")/../../build.sh"
scripts /usr/bin/python3 main.py
