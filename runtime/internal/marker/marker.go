//go:build linux && cgo

// Package marker fires the USDT markers that describe the lives of runtime
// objects. It is internal to ortrace; docs/runtime.md specifies the markers.
package marker

/*
#include <stdint.h>
#cgo nocallback ortrace_rt_mark
void ortrace_rt_mark(int marker, uint64_t id, uint64_t owner, uint64_t caller);
*/
import "C"

import (
	"runtime"
	"sync/atomic"
)

// A Marker is one moment in the life of an object.
type Marker int

// The markers, in the order of the switch in marker.c.
const (
	EnvCreate Marker = iota
	EnvRelease
	EnvDestroy
	SessionCreate
	SessionRelease
	SessionDestroy
	PoolCreate
	PoolRelease
	PoolDestroy
	PoolWorker
	ThreadAttach
	ThreadDetach
)

// Fire executes the marker's site, a nop unless a tracer has put a probe on it.
func (m Marker) Fire(id, owner uint64, caller uintptr) {
	C.ortrace_rt_mark(C.int(m), C.uint64_t(id), C.uint64_t(owner), C.uint64_t(caller))
}

var lastID atomic.Uint64

// NewID returns a non-zero number that no other object in the process has had.
func NewID() uint64 { return lastID.Add(1) }

// ForeignCaller replaces the Go stack as the source of [Caller]. The C library
// sets it once, while it initialises.
var ForeignCaller func() uintptr

// Caller returns the address in the user's code to which an API function will
// return. That function must call it directly, and before it runs any callback.
func Caller() uintptr {
	if ForeignCaller != nil {
		return ForeignCaller()
	}
	var pc [1]uintptr
	runtime.Callers(3, pc[:])
	return pc[0]
}
