#!/bin/sh
. "$(dirname "$0")/../../build.sh"
extension events -fvisibility=hidden events.cc
scripts /usr/bin/python3 main.py
