//go:build linux && cgo

package core

// #include "layer.h"
import "C"

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
)

// A loop is what the chunks of one ParallelFor share. Loops are kept for reuse,
// with their handles, so that a call allocates nothing.
type loop struct {
	handle   handle
	ctx      context.Context
	body     func(lo, hi int) error
	panicked func(any) error
	failure  atomic.Pointer[error]
}

var (
	spareMu    sync.Mutex
	spareLoops []*loop
)

func takeLoop() *loop {
	spareMu.Lock()
	defer spareMu.Unlock()
	if last := len(spareLoops) - 1; last >= 0 {
		l := spareLoops[last]
		spareLoops = spareLoops[:last]
		return l
	}
	l := new(loop)
	l.handle = newHandle(l)
	return l
}

// ParallelFor calls body on chunks that cover [0, n).
func ParallelFor(ctx context.Context, p *Object, n, grain int, body func(lo, hi int) error, panicked func(any) error) error {
	if n < 0 || grain < 0 {
		return fmt.Errorf("pool: %w: %d indices in chunks of %d", ErrInvalid, n, grain)
	}
	l := takeLoop()
	l.ctx, l.body, l.panicked = ctx, body, panicked
	status := C.otr_go_loop(C.ortrace_pool{p.id}, C.size_t(n), C.size_t(grain), l.handle)
	failure := l.failure.Load()
	*l = loop{handle: l.handle}
	spareMu.Lock()
	spareLoops = append(spareLoops, l)
	spareMu.Unlock()
	switch {
	case failure != nil:
		return *failure
	case status != C.ORTRACE_OK:
		return ErrPoolClosed
	case n == 0:
		return ctx.Err()
	}
	return nil
}

//export ortraceChunk
func ortraceChunk(h C.uintptr_t, lo, hi C.size_t) (stop C.int) {
	l, _ := lookUp[*loop](h)
	var err error
	defer func() {
		if value := recover(); value != nil {
			err = l.panicked(value)
		}
		if err != nil {
			failure := err
			l.failure.CompareAndSwap(nil, &failure)
			stop = 1
		}
	}()
	err = l.ctx.Err()
	if err == nil {
		err = l.body(int(lo), int(hi))
	}
	return 0
}
