#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library ticker ticker.c
compile good main.c
