#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library pool pool.cc
twins main.cc
