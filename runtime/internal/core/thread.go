//go:build linux && cgo

package core

// #include "layer.h"
import "C"

import (
	"runtime"
	"unsafe"
)

// A Thread is the handle of a joinable thread.
type Thread struct{ c C.ortrace_thread }

// Start calls run on a new thread.
func Start(opts ThreadOptions, run func()) (t Thread, err error) {
	c := new(construction)
	options := c.thread(opts)
	h := newHandle(run)
	err = c.finish(0, func() C.ortrace_status {
		result := C.otr_go_start(&options, h)
		t.c.id = result.id
		return result.status
	})
	if err != nil {
		handles.Delete(h)
	}
	return t, err
}

// Join fails with [ErrJoined] or [ErrSelfJoin].
func (t Thread) Join() error {
	return call(0, ErrJoined, func() C.ortrace_status { return C.ortrace_thread_join(t.c) })
}

// ortraceEnter runs the life of a thread. Go starts threads of its own from any
// thread that the program has not locked, and they would inherit this one's name
// and affinity.
//
//export ortraceEnter
func ortraceEnter(run C.otr_go_function, arg unsafe.Pointer) {
	runtime.LockOSThread()
	C.otr_go_call(run, arg)
	if ortraceForeign() {
		runtime.UnlockOSThread()
		return
	}
	// A goroutine from Spawn stays locked, so that its altered thread ends with it.
	C.otr_detach_early()
}

// ortraceForeign reports whether the calling thread was made outside Go's
// scheduler. Go's own threads cannot stay attached: goroutines move between
// them, and one that exits can no longer call Go when its key destructors run.
//
//export ortraceForeign
func ortraceForeign() C.bool {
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

// A Key names one Go value in each thread. The core holds a handle for each.
type Key struct {
	c       C.ortrace_key
	destroy func(any)
	err     error // why there is no key
}

type keyValue struct {
	key   *Key
	value any
}

// NewKey returns a key that belongs to e, or to no Env if e is nil. If it
// fails, so does every use of the key.
func NewKey[T any](e *Env, destroy func(T)) (*Key, error) {
	k := &Key{destroy: func(value any) {
		if destroy != nil {
			typed, _ := value.(T) // fails only for a nil interface, which is T's zero
			destroy(typed)
		}
	}}
	if e == nil {
		e = new(Env)
	}
	var created C.ortrace_key
	k.err = call(0, ErrReleased, func() C.ortrace_status { return C.otr_go_key_create(e.c, &created) })
	k.c = created
	return k, k.err
}

func (k *Key) errorOf(status C.ortrace_status) error {
	switch {
	case status == C.ORTRACE_OK:
		return nil
	case k.err != nil:
		return k.err
	case status == C.ORTRACE_STALE:
		return ErrKeyClosed
	case status == C.ORTRACE_DETACHED:
		return ErrDetached
	case status == C.OTR_GO_GOROUTINE:
		return ErrGoroutine
	}
	return errNoMemory
}

// Get returns the calling thread's value.
func (k *Key) Get() (value any, ok bool, err error) {
	result := C.otr_go_key_get(k.c)
	if result.value == 0 {
		return nil, false, k.errorOf(result.status)
	}
	v, ok := lookUp[*keyValue](result.value)
	if !ok {
		return nil, false, ErrKeyClosed // just now
	}
	return v.value, true, nil
}

// Set replaces the calling thread's value.
func (k *Key) Set(value any) error {
	// The result is the old handle, or on failure the new one.
	result := C.otr_go_key_swap(k.c, newHandle(&keyValue{k, value}))
	handles.Delete(result.value)
	return k.errorOf(result.status)
}

// Close destroys the values that threads still hold.
func (k *Key) Close() error { return k.errorOf(C.ortrace_key_close(k.c)) }

//export ortraceDestroy
func ortraceDestroy(h C.uintptr_t) {
	runtime.LockOSThread() // as in ortraceEnter
	defer runtime.UnlockOSThread()
	defer handles.Delete(h)
	v, _ := lookUp[*keyValue](h)
	v.key.destroy(v.value)
}

// Count returns the numbers of attached threads and of open keys, for tests.
func Count() (threads, keys int) { return int(C.otr_go_count_threads()), int(C.otr_go_count_keys()) }
