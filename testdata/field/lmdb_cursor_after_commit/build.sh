#!/bin/sh
. "$(dirname "$0")/../../build.sh"
twins main.c -llmdb
