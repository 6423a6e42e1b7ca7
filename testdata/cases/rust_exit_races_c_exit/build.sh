#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries broker broker.c
linked broker main.rs
