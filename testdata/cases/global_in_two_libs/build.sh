#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library common common.cc
for part in reader writer; do
	library $part -DENTRY=${part}_size part.cc common.cc
	library ${part}_fixed -DENTRY=${part}_size part.cc -lcommon
done
compile bad main.cc -lreader -lwriter
compile good main.cc -lreader_fixed -lwriter_fixed
