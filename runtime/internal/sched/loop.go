//go:build linux && cgo

package sched

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/ortrace/ortrace/runtime/thread"
)

// A parallel loop bypasses the queues. Its caller fills in one of the pool's
// reusable loop records and opens its gate, which idle workers poll. The range
// is cut into one lane for each thread. A thread claims chunks from its own
// lane, which costs no traffic between cores and gives it the same indices in
// every call, and then from the others. The caller waits only for helpers that
// have come through the gate, never for one to arrive, so a loop cannot
// deadlock however busy or nested the pool is.

const (
	// maxLoops bounds what a worker polls. Further loops run on their callers.
	maxLoops = 64
	// chunksPerLane trades the cost of claims against the balance of the load.
	chunksPerLane = 4

	gateOpen    = 1 << 31 // chunks may be left
	gateWaiting = 1 << 30 // the caller sleeps on loop.wake
	gateHelpers = gateWaiting - 1
)

type loop struct {
	taken atomic.Bool
	_     pad

	gate    atomic.Uint32
	width   uint32 // lanes in use
	grain   uint64
	ctx     context.Context
	body    func(lo, hi int) error
	failure atomic.Pointer[error]
	_       pad

	lanes []lane
	wake  chan struct{}
	_     pad
}

// A lane is the indices from next up to end.
type lane struct {
	next atomic.Uint64
	end  uint64
	_    [len(pad{}) - 16]byte
}

func newLoop(threads int) *loop {
	return &loop{lanes: make([]lane, threads), wake: make(chan struct{}, 1)}
}

// takeLoop returns a record that nobody else is using.
func (p *Pool) takeLoop() *loop {
	for i := range p.loops {
		slot := &p.loops[i]
		if slot.Load() == nil {
			slot.CompareAndSwap(nil, newLoop(len(p.workers)+1))
		}
		if l := slot.Load(); l.taken.CompareAndSwap(false, true) {
			return l
		}
	}
	return newLoop(1)
}

func (p *Pool) openLoop() *loop {
	for i := range p.loops {
		if l := p.loops[i].Load(); l == nil || l.gate.Load()&gateOpen != 0 {
			return l
		}
	}
	return nil
}

// ParallelFor calls body on chunks that cover [0, n).
func (p *Pool) ParallelFor(ctx context.Context, n, grain int, body func(lo, hi int) error) error {
	switch {
	case n < 0 || grain < 0:
		return fmt.Errorf("pool: %w: %d indices in chunks of %d", thread.ErrInvalid, n, grain)
	case p.closed.Load() && p.self() == nil:
		return ErrClosed
	case n == 0:
		return ctx.Err()
	}
	l := p.takeLoop()
	l.ctx, l.body = ctx, body
	l.divide(uint64(n), uint64(grain))
	if l.width == 1 {
		l.work(0)
	} else {
		l.gate.Store(gateOpen)
		p.wake(int(l.width) - 1)
		l.work(0)
		l.awaitHelpers(p)
	}
	var err error
	if failure := l.failure.Load(); failure != nil {
		err = *failure
		l.failure.Store(nil)
	}
	l.ctx, l.body = nil, nil
	l.taken.Store(false)
	return err
}

// divide deals out whole chunks, so that each begins at a multiple of the grain.
func (l *loop) divide(n, grain uint64) {
	threads := uint64(len(l.lanes))
	if grain == 0 {
		grain = (n-1)/(threads*chunksPerLane) + 1
	}
	chunks := (n-1)/grain + 1
	width := min(threads, chunks)
	l.grain, l.width = grain, uint32(width)
	each, extra := chunks/width, chunks%width
	var lo uint64
	for i := range width {
		hi := lo + each*grain
		if i < extra {
			hi += grain
		}
		l.lanes[i].next.Store(lo)
		l.lanes[i].end = min(hi, n)
		lo = hi
	}
}

// work runs chunks, starting in a given lane, until none is left or one fails.
func (l *loop) work(first int) {
	if err := protect(func() error { return l.claim(first) }); err != nil {
		failure := err // only this copy escapes, so success allocates nothing
		l.failure.CompareAndSwap(nil, &failure)
	}
}

func (l *loop) claim(first int) error {
	ctx, body, grain, lanes := l.ctx, l.body, l.grain, l.lanes[:l.width]
	for i := range lanes {
		lane := &lanes[(first+i)%len(lanes)]
		for {
			lo := lane.next.Load()
			if lo >= lane.end {
				break
			}
			hi := min(lo+grain, lane.end)
			if !lane.next.CompareAndSwap(lo, hi) {
				continue
			}
			if l.failure.Load() != nil {
				return nil
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := body(int(lo), int(hi)); err != nil {
				return err
			}
		}
	}
	return nil
}

// helpLoop takes part in an open loop and reports whether there was one.
func (w *worker) helpLoop() bool {
	l := w.pool.openLoop()
	if l == nil {
		return false
	}
	gate := l.gate.Load()
	if gate&gateOpen == 0 || !l.gate.CompareAndSwap(gate, gate+1) {
		return true
	}
	l.work(w.index + 1)
	for {
		gate = l.gate.Load()
		left := (gate - 1) &^ gateOpen
		if l.gate.CompareAndSwap(gate, left) {
			if left == gateWaiting {
				l.wake <- struct{}{}
			}
			return true
		}
	}
}

// awaitHelpers shuts the gate and waits until everyone who came through has left.
func (l *loop) awaitHelpers(p *Pool) {
	if l.gate.Load()&gateOpen != 0 {
		l.gate.And(^uint32(gateOpen))
	}
	if spinUntil(p.spin, func() bool { return l.gate.Load()&gateHelpers == 0 }) {
		return
	}
	if l.gate.Or(gateWaiting)&gateHelpers != 0 {
		<-l.wake
	}
}
