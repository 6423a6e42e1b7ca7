#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library xml xml.c
library yaml yaml.c list.c
library yaml_fixed yaml.c list.c -Wl,-Bsymbolic-functions
linked yaml main.c -lxml
