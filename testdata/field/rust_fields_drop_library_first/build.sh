#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library camera camera.c
twins main.rs -lcamera
