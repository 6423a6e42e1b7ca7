//go:build linux && cgo

package core

// #include "layer.h"
import "C"

import (
	"context"
	"sync"
	"sync/atomic"
)

// NewPool starts a pool that belongs to no Env.
func NewPool(opts PoolOptions, caller uintptr) (*Object, error) {
	var p C.ortrace_pool
	c := new(construction)
	options, _ := c.pools(opts)
	if err := c.finish(caller, func() C.ortrace_status { return C.ortrace_pool_create(options, &p) }); err != nil {
		return nil, err
	}
	return object(p.id), nil
}

// ClosePool drains a pool and joins its workers.
func ClosePool(p *Object, caller uintptr) error {
	return call(caller, ErrPoolClosed, func() C.ortrace_status { return C.ortrace_pool_close(C.ortrace_pool{p.id}) })
}

// A Task is one submitted call. It ends once: by running, by its context's
// cancellation, or by the pool's refusal.
type Task struct {
	id   atomic.Uint64
	end  sync.Once
	err  error
	done chan struct{}
}

// Submit queues fn, which must not panic, as the task t, which must be zero.
func (t *Task) Submit(ctx context.Context, p *Object, fn func() error) {
	t.done = make(chan struct{})
	if ctx.Err() != nil {
		t.finish(ctx.Err)
		return
	}
	unwatch := func() bool { return false }
	h := newHandle(func() {
		unwatch()
		if ctx.Err() != nil {
			fn = ctx.Err
		}
		t.finish(fn)
	})
	if ctx.Done() != nil {
		unwatch = context.AfterFunc(ctx, func() {
			// In this order, the task is done by the time that its pool has drained.
			t.finish(ctx.Err)
			handles.Delete(h)
			C.ortrace_task_cancel(t.handle())
		})
	}
	result := C.otr_go_submit(C.ortrace_pool{p.id}, h)
	t.id.Store(uint64(result.id))
	if result.status == C.ORTRACE_OK {
		return
	}
	unwatch()
	handles.Delete(h)
	t.finish(func() error {
		if result.status == C.ORTRACE_STALE {
			return ErrPoolClosed
		}
		return errNoMemory
	})
}

func (t *Task) handle() C.ortrace_task { return C.ortrace_task{C.uint64_t(t.id.Load())} }

func (t *Task) finish(result func() error) {
	t.end.Do(func() {
		t.err = result()
		close(t.done)
	})
}

// Done returns a channel that is closed when the task has ended.
func (t *Task) Done() <-chan struct{} { return t.done }

// Wait reports whether the task has ended, and returns its error, or else [ErrDeadlock].
func (t *Task) Wait() (ended bool, err error) {
	select {
	case <-t.done:
	default:
		if C.otr_go_wait(t.handle()) == C.ORTRACE_DEADLOCK {
			return false, ErrDeadlock
		}
		<-t.done
	}
	return true, t.err
}
