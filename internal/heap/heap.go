// Package heap tunes the garbage collector for a process that is mostly short-lived and small.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
)

// room is how far the heap may grow beyond what Go would allow it.
const room = 24 << 20

// ballast is never used, so it costs memory only where it takes over pages that were.
var ballast []byte //nolint:unused // The collector counts it.

// MakeRoom spares a short run every collection, and a small heap frequent ones. It leaves a GOGC that is set alone.
func MakeRoom() {
	if os.Getenv("GOGC") != "" {
		return
	}
	// The first collection comes at 4 MB times this. Allocating the ballast now would set one off.
	usual := debug.SetGCPercent(100 * room / (4 << 20))
	runtime.AddCleanup(new(*byte), func(percent int) {
		ballast = make([]byte, room)
		debug.SetGCPercent(percent)
	}, usual)
}
