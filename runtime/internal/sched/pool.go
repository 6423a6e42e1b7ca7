//go:build linux && cgo

// Package sched schedules tasks and loops on worker threads. It is internal to
// ortrace; package pool is its public face.
package sched

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ortrace/ortrace/runtime/internal/marker"
	"github.com/ortrace/ortrace/runtime/thread"
)

// Package pool documents these errors.
var (
	ErrClosed = errors.New("pool: closed")
	ErrOwned  = errors.New("pool: belongs to an Env or a session, which closes it")
)

const (
	defaultSpin = 100 * time.Microsecond
	maxWorkers  = 4096
	maxName     = 15 // the kernel's limit on a thread's name

	// closing is the bit of Pool.pending that Close sets.
	closing = 1 << 62
)

// A pad keeps its neighbours out of each other's cache line, and out of the
// adjacent one that processors fetch with it.
type pad [128]byte

// Options mirrors pool.Options.
type Options struct {
	Name    string
	Workers int
	Spin    time.Duration
	Thread  thread.Options
}

// An Owner says what a pool belongs to. It is zero for a pool that stands alone.
type Owner struct {
	ID  uint64 // the Env or session
	Env uint64 // the Env, in either case
}

// A Pool is a fixed set of workers.
type Pool struct {
	id          uint64
	owner       Owner
	spin        time.Duration
	maxSpinning int32 // leaves one of Go's processors to whoever brings the work
	workers     []*worker
	threads     []*thread.Thread
	done        chan struct{}

	loops  [maxLoops]atomic.Pointer[loop] // filled from the front, never emptied
	closed atomic.Bool                    // the closing bit, in a line that tasks do not write
	parked atomic.Int32                   // len(idle)

	_       pad
	pending atomic.Int64  // tasks queued or running, and the closing bit
	queued  atomic.Int64  // tasks in all queues
	turn    atomic.Uint32 // spreads outside submissions over the queues

	_        pad
	spinning atomic.Int32
	idleMu   sync.Mutex
	idle     []*worker
}

// New starts a pool on behalf of the code at caller.
func New(opts Options, owner Owner, caller uintptr) (*Pool, error) {
	if opts.Workers < 0 || opts.Workers > maxWorkers {
		return nil, fmt.Errorf("pool %q: %w: %d workers is not between 0 and %d", opts.Name, thread.ErrInvalid, opts.Workers, maxWorkers)
	}
	spare := runtime.GOMAXPROCS(0) - 1
	if opts.Workers == 0 {
		opts.Workers = max(spare, 1)
	}
	switch {
	case spare == 0:
		opts.Spin = -1 // a spinner would hold the only processor
	case opts.Spin == 0:
		opts.Spin = defaultSpin
	}
	p := &Pool{id: marker.NewID(), owner: owner, spin: opts.Spin, maxSpinning: int32(spare), done: make(chan struct{})}
	for i := range opts.Workers {
		p.workers = append(p.workers, &worker{pool: p, index: i, wake: make(chan struct{}, 1)})
	}
	marker.PoolCreate.Fire(p.id, owner.ID, caller)
	for _, w := range p.workers {
		t, err := thread.Start(opts.forWorker(w.index), w.main)
		if err != nil {
			p.Shut(caller)
			p.Join(caller)
			return nil, fmt.Errorf("pool %q: %w", opts.Name, err)
		}
		p.threads = append(p.threads, t)
	}
	return p, nil
}

func (o Options) forWorker(index int) thread.Options {
	t := o.Thread
	if t.Name == "" {
		t.Name = o.Name
	}
	if t.Name == "" {
		t.Name = "pool"
	}
	suffix := "-" + strconv.Itoa(index)
	t.Name = t.Name[:min(len(t.Name), maxName-len(suffix))] + suffix
	return t
}

// ID returns the pool's id in markers.
func (p *Pool) ID() uint64 { return p.id }

// Workers returns the number of workers.
func (p *Pool) Workers() int { return len(p.workers) }

// Done returns a channel that is closed when every worker has been joined.
func (p *Pool) Done() <-chan struct{} { return p.done }

// Close shuts and joins a pool that stands alone.
func (p *Pool) Close(caller uintptr) error {
	switch {
	case p.owner.ID != 0:
		return ErrOwned
	case !p.Shut(caller):
		return ErrClosed
	case p.self() != nil:
		Background(func() { p.Join(caller) })
	default:
		p.Join(caller)
	}
	return nil
}

// Shut refuses new work from outside and lets the workers leave once they have
// drained the pool. It reports whether this was the first call.
func (p *Pool) Shut(caller uintptr) bool {
	if p.closed.Swap(true) {
		return false
	}
	marker.PoolRelease.Fire(p.id, p.owner.ID, caller)
	p.pending.Or(closing)
	p.wake(len(p.workers))
	return true
}

// Join waits for the workers. It is called once, after Shut, and not on a worker.
func (p *Pool) Join(caller uintptr) {
	for _, t := range p.threads {
		_ = t.Join() // a worker returns nil, and only this function joins it
	}
	marker.PoolDestroy.Fire(p.id, p.owner.ID, caller)
	close(p.done)
}

func (p *Pool) drained() bool { return p.closed.Load() && p.pending.Load() == closing }

// protect calls fn and turns a panic into an error.
func protect(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &thread.PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	return fn()
}
