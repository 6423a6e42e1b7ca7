#!/bin/sh
. "$(dirname "$0")/../../../build.sh"
library text text.c
compile bad main.c -ltext
