//go:build linux && cgo

// Package core is the runtime, written in C, and its binding to Go. The same C
// files make the C library, whose API is ortrace_rt.h. The package is internal
// to ortrace; packages thread, pool and env are its public face.
package core

/*
#cgo CFLAGS: -std=c11 -D_GNU_SOURCE -DOTR_GO -pthread -fvisibility=hidden
#cgo LDFLAGS: -pthread
#include "layer.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
)

// The public packages document these errors.
var (
	ErrInvalid    = errors.New("invalid argument")
	ErrJoined     = errors.New("thread: already joined")
	ErrSelfJoin   = errors.New("thread: a thread cannot join itself")
	ErrGoroutine  = errors.New("thread: keys need a native thread, and this goroutine runs on Go's own")
	ErrDetached   = errors.New("thread: the exiting thread has already destroyed this key's value")
	ErrKeyClosed  = errors.New("thread: key is closed")
	ErrPoolClosed = errors.New("pool: closed")
	ErrOwned      = errors.New("pool: belongs to an Env or a session, which closes it")
	ErrDeadlock   = errors.New("pool: the task is waiting for its waiter")
	ErrReleased   = errors.New("env: already released")
	ErrNoPool     = errors.New("env: no such pool")

	errNoMemory = fmt.Errorf("ortrace runtime: %w", syscall.ENOMEM)
)

// Caller returns the address in the user's code to which an API function will
// return, for the markers. That function must call it directly.
func Caller() uintptr {
	var pc [1]uintptr
	runtime.Callers(3, pc[:])
	return pc[0]
}

// call makes a call into the core on behalf of the code at caller, and returns
// stale if its handle was. The core keeps the caller and the error per thread.
func call(caller uintptr, stale error, f func() C.ortrace_status) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.otr_go_set_caller(C.uintptr_t(caller))
	status := f()
	switch status {
	case C.ORTRACE_OK:
		return nil
	case C.ORTRACE_STALE:
		return stale
	case C.ORTRACE_OWNED:
		return ErrOwned
	case C.ORTRACE_DEADLOCK:
		return ErrSelfJoin
	}
	text := C.GoString(C.ortrace_last_error())
	switch errno := C.otr_go_cause(); {
	case status == C.ORTRACE_INVALID:
		return fmt.Errorf("%w: %s", ErrInvalid, text)
	case status == C.ORTRACE_NO_POOL:
		return fmt.Errorf("%w: %s", ErrNoPool, text)
	case errno != 0:
		return &systemError{text, syscall.Errno(errno)}
	}
	return errors.New(text)
}

type systemError struct {
	text  string
	errno syscall.Errno
}

func (e *systemError) Error() string { return e.text }
func (e *systemError) Unwrap() error { return e.errno }

// A handle stands for a Go value in C. Unlike a cgo.Handle, it may be looked up
// while another thread deletes it.
type handle = C.uintptr_t

var (
	handles      sync.Map
	latestHandle atomic.Uintptr
)

func newHandle(value any) handle {
	for {
		// The counter can wrap on 32-bit machines, and C takes zero for NULL.
		h := handle(latestHandle.Add(1))
		if h == 0 {
			continue
		}
		if _, taken := handles.LoadOrStore(h, value); !taken {
			return h
		}
	}
}

func lookUp[T any](h handle) (T, bool) {
	stored, _ := handles.Load(h)
	value, ok := stored.(T)
	return value, ok
}

// ortraceRun calls a thread's function, a task or a join hook, unless it has been canceled.
//
//export ortraceRun
func ortraceRun(h C.uintptr_t) {
	if run, ok := lookUp[func()](h); ok {
		run()
		handles.Delete(h)
	}
}

// An Object is an Env, a session or a pool.
type Object struct {
	id      C.uint64_t
	workers int
	done    chan struct{}
}

// objects maps an id to its *Object until the object's teardown is complete.
var objects sync.Map

//export ortraceMade
func ortraceMade(id C.uint64_t, workers C.int) {
	objects.Store(id, &Object{id, int(workers), make(chan struct{})})
}

//export ortraceGone
func ortraceGone(id C.uint64_t) {
	o, _ := objects.LoadAndDelete(id)
	close(o.(*Object).done)
}

// object returns nil for one that is gone.
func object(id C.uint64_t) *Object {
	stored, _ := objects.Load(id)
	o, _ := stored.(*Object)
	return o
}

// ID returns the object's id in markers.
func (o *Object) ID() uint64 { return uint64(o.id) }

// Workers returns the size of a pool.
func (o *Object) Workers() int { return o.workers }

// Done returns a channel that is closed when the object's teardown is complete.
func (o *Object) Done() <-chan struct{} { return o.done }
