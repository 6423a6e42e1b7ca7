#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library audit audit.c
twins main.c
