#!/bin/sh
. "$(dirname "$0")/../../build.sh"
twins $(ort_flags) main.cc -L"$ORT_ROOT/lib" -lonnxruntime
