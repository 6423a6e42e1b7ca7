#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library cipher cipher.c
twins main.rs -lcipher
