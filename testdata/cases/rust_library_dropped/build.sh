#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library filter filter.c
twins main.rs
