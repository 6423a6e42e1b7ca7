#!/bin/sh
. "$(dirname "$0")/../../../build.sh"
library plugin plugin.c
compile bad main.c
