#!/bin/sh
. "$(dirname "$0")/../../../build.sh"
compile bad main.c
