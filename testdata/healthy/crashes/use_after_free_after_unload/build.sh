#!/bin/sh
. "$(dirname "$0")/../../../build.sh"
library shapes shapes.cc
compile bad main.cc
