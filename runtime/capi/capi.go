//go:build linux && cgo

// Command capi is the runtime as a C library: build it with "make lib". Its API
// is ortrace_rt.h, and nothing here is for Go programs.
package main

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/ortrace/ortrace/runtime/env"
	"github.com/ortrace/ortrace/runtime/internal/marker"
	"github.com/ortrace/ortrace/runtime/pool"
	"github.com/ortrace/ortrace/runtime/thread"
)

func main() {}

func init() {
	marker.ForeignCaller = func() uintptr { return uintptr(C.rt_caller()) }
}

var (
	errStale    = errors.New("the handle has been released, or was never valid")
	errStopped  = errors.New("the loop's body stopped it")
	errOnWorker = errors.New("a worker cannot wait for teardown")
)

var statuses = []struct {
	status C.ortrace_status
	causes []error
}{
	{C.ORTRACE_INVALID, []error{thread.ErrInvalid}},
	{C.ORTRACE_STALE, []error{errStale, env.ErrReleased, pool.ErrClosed, thread.ErrClosed, thread.ErrJoined}},
	{C.ORTRACE_NO_POOL, []error{env.ErrNoPool}},
	{C.ORTRACE_OWNED, []error{pool.ErrOwned}},
	// The host's code meets one of Go's own threads only in a background teardown.
	{C.ORTRACE_DETACHED, []error{thread.ErrDetached, thread.ErrGoroutine}},
	{C.ORTRACE_DEADLOCK, []error{thread.ErrSelfJoin, errOnWorker}},
	{C.ORTRACE_CANCELED, []error{context.Canceled, errStopped}},
}

// report turns err into a status and leaves its text for ortrace_last_error.
func report(err error) C.ortrace_status {
	if err == nil {
		return C.ORTRACE_OK
	}
	text := err.Error()
	C.rt_set_error((*C.char)(unsafe.Pointer(unsafe.StringData(text))), C.int(len(text)))
	for _, s := range statuses {
		for _, cause := range s.causes {
			if errors.Is(err, cause) {
				return s.status
			}
		}
	}
	return C.ORTRACE_FAILED
}

func stale(kind string, id C.uint64_t) C.ortrace_status {
	return report(fmt.Errorf("%s %d: %w", kind, id, errStale))
}

// A table holds the objects that the host has handles for. Ids are never
// reused, so a stale handle finds nothing.
type table[T any] struct{ objects sync.Map }

func (t *table[T]) add(object *T) C.uint64_t {
	id := C.uint64_t(marker.NewID())
	t.objects.Store(id, object)
	return id
}

func (t *table[T]) get(id C.uint64_t) *T {
	value, _ := t.objects.Load(id)
	object, _ := value.(*T)
	return object
}

func (t *table[T]) take(id C.uint64_t) *T {
	value, _ := t.objects.LoadAndDelete(id)
	object, _ := value.(*T)
	return object
}
