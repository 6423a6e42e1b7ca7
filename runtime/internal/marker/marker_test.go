//go:build linux && cgo

package marker

import (
	"runtime"
	"strings"
	"testing"
)

//go:noinline
func api() uintptr { return Caller() }

func inlinedAPI() uintptr { return Caller() }

func TestCallerIsTheUsersCode(t *testing.T) {
	for _, pc := range []uintptr{api(), inlinedAPI()} {
		frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
		if !strings.HasSuffix(frame.Function, "."+t.Name()) {
			t.Errorf("caller = %q", frame.Function)
		}
	}
}
