//go:build linux && cgo

package main

// #include "bridge.h"
import "C"

import (
	"errors"

	"github.com/ortrace/ortrace/runtime/env"
	"github.com/ortrace/ortrace/runtime/internal/local"
	"github.com/ortrace/ortrace/runtime/thread"
)

var threads table[thread.Thread]

//export rtThreadStart
func rtThreadStart(options *C.ortrace_thread_options, run C.rt_run, arg C.uintptr_t, out *C.ortrace_thread) C.ortrace_status {
	opts, err := threadOptions(options)
	if err != nil {
		return report(err)
	}
	// The thread may read its own handle, so it waits until that is written.
	named := make(chan struct{})
	defer close(named)
	t, err := thread.Start(opts, func() error {
		<-named
		C.rt_call(run, arg)
		return nil
	})
	if err == nil {
		out.id = threads.add(t)
	}
	return report(err)
}

//export rtThreadJoin
func rtThreadJoin(h C.ortrace_thread) C.ortrace_status {
	t := threads.get(h.id)
	if t == nil {
		return stale("thread", h.id)
	}
	err := t.Join()
	if !errors.Is(err, thread.ErrSelfJoin) {
		threads.take(h.id)
	}
	return report(err)
}

//export rtKeyCreate
func rtKeyCreate(owner C.ortrace_env, destructor C.rt_run, out *C.ortrace_key) C.ortrace_status {
	destroy := func(value C.uintptr_t) {
		if value != 0 && destructor != nil {
			C.rt_call(destructor, value)
		}
	}
	if owner.id == 0 {
		out.id = C.uint64_t(local.NewKey(0, destroy).ID())
		return C.ORTRACE_OK
	}
	e := envs.get(owner.reference)
	if e == nil {
		return stale("Env", owner.id)
	}
	k, err := env.NewKey(e, destroy)
	if err == nil {
		out.id = C.uint64_t((*local.Key)(k).ID())
	}
	return report(err)
}

func key(h C.ortrace_key) *thread.Key[C.uintptr_t] {
	return (*thread.Key[C.uintptr_t])(local.Lookup(uint64(h.id)))
}

//export rtKeyGet
func rtKeyGet(h C.ortrace_key, out *C.uintptr_t) C.ortrace_status {
	k := key(h)
	if k == nil {
		return stale("key", h.id)
	}
	value, _, err := k.Get()
	*out = value
	return report(err)
}

//export rtKeySet
func rtKeySet(h C.ortrace_key, value C.uintptr_t) C.ortrace_status {
	k := key(h)
	if k == nil {
		return stale("key", h.id)
	}
	return report(k.Set(value))
}

//export rtKeyClose
func rtKeyClose(h C.ortrace_key) C.ortrace_status {
	k := key(h)
	if k == nil {
		return stale("key", h.id)
	}
	return report(k.Close())
}
