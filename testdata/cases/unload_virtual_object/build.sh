#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library codec codec.cc
twins main.cc
