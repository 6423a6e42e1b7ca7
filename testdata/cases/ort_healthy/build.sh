#!/bin/sh
. "$(dirname "$0")/../../build.sh"
compile good $(ort_flags) main.cc -L"$ORT_ROOT/lib" -lonnxruntime
