//go:build linux && cgo

package sched

import (
	"slices"
	"time"

	"github.com/ortrace/ortrace/runtime/internal/marker"
	"github.com/ortrace/ortrace/runtime/internal/native"
)

type worker struct {
	pool  *Pool
	index int
	wake  chan struct{} // gets one token from whoever takes the worker off Pool.idle
	_     pad
	queue queue
	_     pad
}

// OnWorker reports whether the calling thread is a worker, and its pool's owner.
func OnWorker() (Owner, bool) {
	if w, ok := native.Worker().(*worker); ok {
		return w.pool.owner, true
	}
	return Owner{}, false
}

// self returns the calling thread's worker, if it is one of p's.
func (p *Pool) self() *worker {
	if w, ok := native.Worker().(*worker); ok && w.pool == p {
		return w
	}
	return nil
}

func (w *worker) main() error {
	p := w.pool
	marker.PoolWorker.Fire(p.id, p.owner.ID, 0)
	native.AsWorker(w, func() {
		for {
			// One of each in turn, so that neither kind starves the other.
			helped := w.helpLoop()
			if w.runTask() || helped {
				continue
			}
			if p.drained() {
				return
			}
			if !w.spin() {
				w.park()
			}
		}
	})
	return nil
}

// runTask runs the oldest task of the worker's queue, or else steals one.
func (w *worker) runTask() bool {
	p := w.pool
	if p.queued.Load() == 0 {
		return false
	}
	for i := range p.workers {
		if t := p.workers[(w.index+i)%len(p.workers)].queue.pop(); t != nil {
			t.run()
			return true
		}
	}
	return false
}

// needsWorker reports whether an idle worker has anything to do.
func (p *Pool) needsWorker() bool {
	return p.openLoop() != nil || p.queued.Load() > 0 || p.drained()
}

func (w *worker) spin() bool {
	p := w.pool
	if len(p.workers) > int(p.maxSpinning) {
		defer p.spinning.Add(-1)
		if p.spinning.Add(1) > p.maxSpinning {
			return false
		}
	}
	return spinUntil(p.spin, p.needsWorker)
}

// spinUntil polls ready for about as long as budget and reports whether it held.
func spinUntil(budget time.Duration, ready func() bool) bool {
	if budget <= 0 {
		return ready()
	}
	// The clock costs more than a poll, and most waits end before it is read.
	const pollsPerReading = 64
	var start time.Time
	for {
		for range pollsPerReading {
			if ready() {
				return true
			}
			relax()
		}
		if start.IsZero() {
			start = time.Now()
		} else if time.Since(start) > budget {
			return false
		}
	}
}

// park sleeps until there may be work. No wake-up is lost: the worker counts
// itself as parked before its last look for work, and whoever brings work
// publishes it before reading that count.
func (w *worker) park() {
	p := w.pool
	p.idleMu.Lock()
	p.parked.Add(1)
	if p.needsWorker() {
		p.parked.Add(-1)
		p.idleMu.Unlock()
		return
	}
	p.idle = append(p.idle, w)
	p.idleMu.Unlock()
	<-w.wake
}

// wake wakes up to n workers, starting with the one whose cache is warmest.
func (p *Pool) wake(n int) {
	if p.parked.Load() == 0 {
		return
	}
	p.idleMu.Lock()
	defer p.idleMu.Unlock()
	keep := max(len(p.idle)-n, 0)
	for _, w := range slices.Backward(p.idle[keep:]) {
		w.wake <- struct{}{}
	}
	p.idle = p.idle[:keep]
	p.parked.Store(int32(keep))
}
