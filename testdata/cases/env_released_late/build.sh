#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library runtime runtime.cc
twins main.cc
