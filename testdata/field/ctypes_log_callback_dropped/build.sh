#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library client client.c
scripts /usr/bin/python3 main.py
