#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library handles handles.c
twins main.c
