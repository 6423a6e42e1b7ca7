#!/bin/sh
. "$(dirname "$0")/../../build.sh"
for twin in bad good; do
	(cd "$out" && cp "$OLDPWD/main.go.txt" main.go && go build -ldflags="-X main.twin=$twin" -o $twin main.go)
done
