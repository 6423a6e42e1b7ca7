#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library extension paths.cc
library extension_fixed -fvisibility=hidden paths.cc
hosts extension -rdynamic main.cc paths.cc
