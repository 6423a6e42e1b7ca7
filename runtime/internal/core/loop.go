//go:build linux && cgo

package core

// #include "layer.h"
import "C"

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A loop is what the chunks of one ParallelFor share. Loops are pinned and kept
// for good, so that a call allocates nothing and C can carry a loop's address.
type loop struct {
	ctx      context.Context
	body     func(lo, hi int) error
	panicked func(any) error
	failure  atomic.Pointer[error]
	_        [88]byte // fills its cache lines, which workers read
}

var (
	spareMu    sync.Mutex
	spareLoops []*loop
	loopPins   runtime.Pinner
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
	loopPins.Pin(l)
	return l
}

// For has a pool call body on chunks that cover [0, n).
func (p *Object) For(ctx context.Context, n, grain int, body func(int, int) error, panicked func(any) error) error {
	if n < 0 || grain < 0 {
		return fmt.Errorf("pool: %w: %d indices in chunks of %d", ErrInvalid, n, grain)
	}
	l := takeLoop()
	l.ctx, l.body, l.panicked = ctx, body, panicked
	status := C.otr_go_loop(C.ortrace_pool{p.id}, C.size_t(n), C.size_t(grain), C.uintptr_t(uintptr(unsafe.Pointer(l))))
	failure := l.failure.Load()
	*l = loop{}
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

// An indexRange mirrors struct otr_range.
type indexRange struct {
	next       atomic.Uintptr
	end, grain uintptr
}

// ortraceDrain repeats drain of loop.c, because a call from C for each chunk
// would double the time of a small loop.
//
//export ortraceDrain
func ortraceDrain(shared, indices unsafe.Pointer) (stop C.bool) {
	l := (*loop)(shared)
	var err error
	defer func() {
		if value := recover(); value != nil {
			err = l.panicked(value)
		}
		if err != nil {
			failure := err // only this copy escapes, so success allocates nothing
			l.failure.CompareAndSwap(nil, &failure)
			stop = true
		}
	}()
	err = l.drain((*indexRange)(indices))
	return false
}

func (l *loop) drain(r *indexRange) error {
	for lo := r.next.Load(); lo < r.end; lo = r.next.Load() {
		hi := min(lo+r.grain, r.end)
		if !r.next.CompareAndSwap(lo, hi) {
			continue
		}
		if err := l.ctx.Err(); err != nil {
			return err
		}
		if err := l.body(int(lo), int(hi)); err != nil {
			return err
		}
	}
	return nil
}
