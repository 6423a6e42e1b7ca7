#!/bin/sh
. "$(dirname "$0")/../../build.sh"
libraries tls tls.c
hosts tls main.c
