#!/bin/sh
. "$(dirname "$0")/../../build.sh"
twins $(ort_flags) -DORT_LIBRARY="\"$ORT_ROOT/lib/libonnxruntime.so\"" main.cc
