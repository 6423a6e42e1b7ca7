#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library theme theme.cc
compile good main.cc
