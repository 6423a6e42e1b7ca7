#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries db db.c
linked db main.c
