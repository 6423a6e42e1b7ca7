package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by "make dist", with the linker's -X flag.
var version string

// release returns the version of this build. Other builds have the one that the go command recorded.
func release() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func versionLine() string {
	return fmt.Sprintf("%s (%s, %s/%s)", release(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
