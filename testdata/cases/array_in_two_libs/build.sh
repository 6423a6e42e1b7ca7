#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library first paths.cc
library second paths.cc
compile bad main.c -Wl,--no-as-needed -lfirst -lsecond
compile good main.c -Wl,--no-as-needed -lfirst
