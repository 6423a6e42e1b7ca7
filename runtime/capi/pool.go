//go:build linux && cgo

package main

// #include "bridge.h"
import "C"

import (
	"context"

	"github.com/ortrace/ortrace/runtime/internal/sched"
	"github.com/ortrace/ortrace/runtime/pool"
)

var (
	pools table[sched.Pool]
	tasks table[task]
)

type task struct {
	sched.Task
	cancel context.CancelFunc
	result C.int
}

// lend gives the host a handle for p. It lasts until the workers have been
// joined, whoever closes the pool, because tasks use it while they drain.
func lend(p *pool.Pool, err error, out *C.ortrace_pool) C.ortrace_status {
	if err != nil {
		return report(err)
	}
	id := C.uint64_t((*sched.Pool)(p).ID())
	if _, known := pools.objects.LoadOrStore(id, (*sched.Pool)(p)); !known {
		go func() {
			<-p.Done()
			pools.take(id)
		}()
	}
	out.id = id
	return C.ORTRACE_OK
}

// live returns the pool behind a handle, which lend's goroutine may be late in removing.
func live(h C.ortrace_pool) *sched.Pool {
	p := pools.get(h.id)
	if p == nil {
		return nil
	}
	select {
	case <-p.Done():
		return nil
	default:
		return p
	}
}

//export rtPoolCreate
func rtPoolCreate(options *C.ortrace_pool_options, out *C.ortrace_pool) C.ortrace_status {
	opts, err := poolOptions(options)
	if err != nil {
		return report(err)
	}
	p, err := pool.New(opts)
	return lend(p, err, out)
}

//export rtPoolClose
func rtPoolClose(h C.ortrace_pool) C.ortrace_status {
	p := live(h)
	if p == nil {
		return stale("pool", h.id)
	}
	return report((*pool.Pool)(p).Close())
}

//export rtPoolSubmit
func rtPoolSubmit(h C.ortrace_pool, run C.rt_task, arg C.uintptr_t, out *C.ortrace_task) C.ortrace_status {
	p := live(h)
	if p == nil {
		return stale("pool", h.id)
	}
	t, ctx := new(task), context.Background()
	if out != nil {
		ctx, t.cancel = context.WithCancel(ctx)
	}
	err := p.Submit(ctx, &t.Task, func() error {
		t.result = C.rt_call_task(run, arg)
		return nil
	})
	if err == nil && out != nil {
		out.id = tasks.add(t)
	}
	return report(err)
}

//export rtTaskCancel
func rtTaskCancel(h C.ortrace_task) C.ortrace_status {
	t := tasks.get(h.id)
	if t == nil {
		return stale("task", h.id)
	}
	t.cancel()
	return C.ORTRACE_OK
}

//export rtTaskWait
func rtTaskWait(h C.ortrace_task, result *C.int) C.ortrace_status {
	// The handle stays until the wait is over, so that another thread can cancel.
	t := tasks.get(h.id)
	if t == nil {
		return stale("task", h.id)
	}
	err := t.Wait()
	tasks.take(h.id)
	if result != nil {
		*result = t.result
	}
	return report(err)
}

//export rtParallelFor
func rtParallelFor(h C.ortrace_pool, n, grain C.size_t, body C.rt_body, arg C.uintptr_t) C.ortrace_status {
	p := live(h)
	if p == nil {
		return stale("pool", h.id)
	}
	return report(p.ParallelFor(context.Background(), int(n), int(min(grain, n)), func(lo, hi int) error {
		if C.rt_call_body(body, arg, C.size_t(lo), C.size_t(hi)) != 0 {
			return errStopped
		}
		return nil
	}))
}

//export rtAwaitTeardown
func rtAwaitTeardown() C.ortrace_status {
	if _, ok := sched.OnWorker(); ok {
		return report(errOnWorker)
	}
	sched.AwaitBackground()
	return C.ORTRACE_OK
}
