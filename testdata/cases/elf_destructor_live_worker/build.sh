#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library spool spool.c
library dict dict.c -Wl,--no-as-needed -lspool
twins main.c -ldict
