#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library router router.c
scripts /usr/bin/python3 main.py
