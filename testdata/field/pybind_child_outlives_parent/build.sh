#!/bin/sh
. "$(dirname "$0")/../../build.sh"
extension storage -fvisibility=hidden storage.cc
scripts /usr/bin/python3 main.py
