#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library wire -fvisibility=hidden -fno-plt wire.cc
twins -fno-plt main.cc -lwire
