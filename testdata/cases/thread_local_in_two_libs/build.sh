#!/bin/sh
. "$(dirname "$0")/../../build.sh"
for part in encode decode; do
	library $part -DENTRY=$part part.cc
	library ${part}_fixed -DENTRY=$part -fvisibility=hidden part.cc
done
compile bad main.cc -lencode -ldecode
compile good main.cc -lencode_fixed -ldecode_fixed
