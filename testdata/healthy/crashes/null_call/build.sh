#!/bin/sh
. "$(dirname "$0")/../../../build.sh"
library extra extra.c
compile bad main.c
