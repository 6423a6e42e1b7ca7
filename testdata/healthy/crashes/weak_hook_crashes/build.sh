#!/bin/sh
. "$(dirname "$0")/../../../build.sh"
library logging logging.c
compile bad main.c -llogging
