#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library store store.c
library session session.c
library session_fixed session.c -lstore
compile bad main.c -lstore -lsession
compile good main.c -lstore -lsession_fixed
