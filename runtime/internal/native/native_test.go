//go:build linux && cgo

package native

import (
	"runtime"
	"testing"
)

// Foreign depends on how the Go runtime lays out a call from C.
func TestForeign(t *testing.T) {
	var onPthread bool
	thread, err := Spawn(0, func() { onPthread = Foreign() })
	if err != nil {
		t.Fatal(err)
	}
	if err := thread.Join(); err != nil {
		t.Fatal(err)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if onGoroutine := Foreign(); !onPthread || onGoroutine {
		t.Errorf("Foreign is %v on a pthread and %v on a goroutine", onPthread, onGoroutine)
	}
}
