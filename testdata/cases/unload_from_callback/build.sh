#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library wizard wizard.c
twins main.c
