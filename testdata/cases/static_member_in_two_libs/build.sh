#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library state state.cc
compile bad main.cc state.cc -Wl,--no-as-needed -lstate
compile good main.cc -Wl,--no-as-needed -lstate
