//go:build linux && cgo

// Package native is the runtime's layer over pthreads. It is internal to ortrace.
package native

/*
#cgo CFLAGS: -pthread
#cgo LDFLAGS: -pthread
#cgo nocallback ortrace_rt_record
#cgo nocallback ortrace_rt_worker
#include "native.h"
*/
import "C"

import (
	"os"
	"runtime"
	"runtime/cgo"
	"syscall"
)

// A Thread is a joinable pthread.
type Thread struct{ id C.pthread_t }

// Spawn calls run on a new pthread. A stack size of zero means libc's default.
func Spawn(stack int, run func()) (*Thread, error) {
	t := new(Thread)
	h := cgo.NewHandle(run)
	if errno := C.ortrace_rt_spawn(&t.id, C.size_t(stack), C.uintptr_t(h)); errno != 0 {
		h.Delete()
		return nil, os.NewSyscallError("pthread_create", syscall.Errno(errno))
	}
	return t, nil
}

//export ortraceRun
func ortraceRun(value C.uintptr_t) {
	h := cgo.Handle(value)
	run := h.Value().(func())
	h.Delete()
	run()
}

// Join waits until the thread has exited, key destructors included.
func (t *Thread) Join() error {
	if errno := C.ortrace_rt_join(t.id); errno != 0 {
		return os.NewSyscallError("pthread_join", syscall.Errno(errno))
	}
	return nil
}

// IsSelf reports whether t is the calling thread. The answer means nothing
// after a join, when libc reuses the id.
func (t *Thread) IsSelf() bool { return C.ortrace_rt_is_self(t.id) != 0 }

// A Record is the state that a thread keeps until it exits.
type Record interface {
	// Detach runs on the exiting thread, as a pthread key destructor.
	Detach()
}

// Attach makes r the calling thread's record. The thread must be [Foreign].
func Attach(r Record) error {
	h := cgo.NewHandle(r)
	if errno := C.ortrace_rt_attach(C.uintptr_t(h)); errno != 0 {
		h.Delete()
		return os.NewSyscallError("pthread key", syscall.Errno(errno))
	}
	return nil
}

//export ortraceDetach
func ortraceDetach(value C.uintptr_t) {
	// This keeps Go from starting its threads here, with this one's affinity.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	h := cgo.Handle(value)
	h.Value().(Record).Detach()
	h.Delete()
}

// Attached returns the calling thread's record, or nil and whether it once had one.
func Attached() (r Record, detached bool) {
	switch h := C.ortrace_rt_record(); h {
	case 0:
		return nil, false
	case C.ORTRACE_RT_DETACHED:
		return nil, true
	default:
		return cgo.Handle(h).Value().(Record), false
	}
}

// Foreign reports whether the calling thread was made outside Go's scheduler.
// Go's own threads cannot have records: goroutines move between them, and one
// that exits can no longer call Go by the time its key destructors run.
func Foreign() bool {
	pcs := make([]uintptr, 64)
	n := runtime.Callers(0, pcs)
	for n == len(pcs) {
		pcs = make([]uintptr, 2*n)
		n = runtime.Callers(0, pcs)
	}
	// Every stack ends in runtime.goexit. On a foreign thread, the frame before
	// it is the entry from C and not the function of a go statement.
	return runtime.FuncForPC(pcs[n-2]-1).Name() == "runtime.cgocallback"
}

// AsWorker calls run, during which [Worker] returns w on this thread. The
// goroutine must be locked to it.
func AsWorker(w any, run func()) {
	h := cgo.NewHandle(w)
	C.ortrace_rt_set_worker(C.uintptr_t(h))
	run()
	C.ortrace_rt_set_worker(0)
	h.Delete()
}

// Worker returns what the calling thread gave to [AsWorker], or nil.
func Worker() any {
	if h := C.ortrace_rt_worker(); h != 0 {
		return cgo.Handle(h).Value()
	}
	return nil
}
