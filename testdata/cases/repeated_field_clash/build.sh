#!/bin/sh
. "$(dirname "$0")/../../build.sh"
for part in vision runtime; do
	library $part $part.cc
	library ${part}_fixed -fvisibility=hidden $part.cc
done
compile bad main.cc -lvision -lruntime
compile good main.cc -lvision_fixed -lruntime_fixed
