//go:build linux && cgo

package main

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime/cgo"
	"time"
	"unsafe"

	"github.com/ortrace/ortrace/runtime/env"
	"github.com/ortrace/ortrace/runtime/pool"
	"github.com/ortrace/ortrace/runtime/thread"
)

// maxCount bounds the arrays in options, so that a wild count is refused and not read.
const maxCount = 1024

var errReserved = fmt.Errorf("%w: the options' reserved fields are not zero", thread.ErrInvalid)

func array[T any](name string, first *T, count C.size_t) ([]T, error) {
	switch {
	case count > maxCount:
		return nil, fmt.Errorf("%w: %d %s is more than %d", thread.ErrInvalid, count, name, maxCount)
	case count > 0 && first == nil:
		return nil, fmt.Errorf("%w: %s is NULL, but its count is %d", thread.ErrInvalid, name, count)
	}
	return unsafe.Slice(first, count), nil
}

func threadOptions(c *C.ortrace_thread_options) (thread.Options, error) {
	var opts thread.Options
	switch {
	case c == nil:
		return opts, nil
	case c.reserved != [len(c.reserved)]C.uintptr_t{}:
		return opts, errReserved
	case (c.create == nil) != (c.join == nil):
		return opts, fmt.Errorf("%w: the create and join hooks come as a pair", thread.ErrInvalid)
	case c.create != nil:
		opts.Spawn = hostSpawn(C.rt_hooks_of(c))
	}
	opts.Name, opts.StackSize = C.GoString(c.name), int(c.stack_size)
	cpus, err := array("cpus", c.cpus, c.cpu_count)
	for _, cpu := range cpus {
		opts.CPUs = append(opts.CPUs, int(cpu))
	}
	return opts, err
}

func hostSpawn(hooks C.rt_hooks) func(func()) (func(), error) {
	return func(run func()) (func(), error) {
		h := cgo.NewHandle(run)
		t := C.rt_host_create(hooks, C.uintptr_t(h))
		if t == 0 {
			h.Delete()
			return nil, errors.New("the host's create hook returned NULL")
		}
		return func() {
			C.rt_host_join(hooks, t)
		}, nil
	}
}

//export rtHostRun
func rtHostRun(run C.uintptr_t) {
	h := cgo.Handle(run)
	defer h.Delete()
	h.Value().(func())()
}

func poolOptions(c *C.ortrace_pool_options) (pool.Options, error) {
	if c == nil {
		return pool.Options{}, nil
	}
	if c.reserved != [len(c.reserved)]C.uintptr_t{} {
		return pool.Options{}, errReserved
	}
	t, err := threadOptions(&c.thread)
	return pool.Options{
		Name:    C.GoString(c.name),
		Workers: int(c.workers),
		Spin:    time.Duration(c.spin_us) * time.Microsecond,
		Thread:  t,
	}, err
}

func envOptions(first *C.ortrace_pool_options, count C.size_t) (env.Options, error) {
	var opts env.Options
	list, err := array("pools", first, count)
	if err != nil {
		return opts, err
	}
	for i := range list {
		p, err := poolOptions(&list[i])
		if err != nil {
			return opts, fmt.Errorf("pools[%d]: %w", i, err)
		}
		opts.Pools = append(opts.Pools, p)
	}
	return opts, nil
}
