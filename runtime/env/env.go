//go:build linux && cgo

// Package env gives a process one shared, reference-counted home for its pools
// and thread keys, and tears them down in one order: sessions, pools, keys.
//
// Independent parts of a program each [Acquire] the Env and release it when they
// are done, in any order. A [Session] is one user's work within the Env: it runs
// on the Env's pools or on its own, and keeps the Env alive.
//
// The package needs Linux and cgo.
package env

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/ortrace/ortrace/runtime/internal/local"
	"github.com/ortrace/ortrace/runtime/internal/marker"
	"github.com/ortrace/ortrace/runtime/internal/sched"
	"github.com/ortrace/ortrace/runtime/pool"
	"github.com/ortrace/ortrace/runtime/thread"
)

var (
	// ErrReleased is returned when an Env reference or a session is used, or
	// released again, after its release.
	ErrReleased = errors.New("env: already released")
	// ErrNoPool is wrapped by errors about a name that no pool has.
	ErrNoPool = errors.New("env: no such pool")
)

// Options describe an Env or a session.
type Options struct {
	// Pools lists the pools to start, each with a different name. They are closed
	// last to first, so a pool's tasks may rely on the pools listed before it.
	Pools []pool.Options
}

var (
	mu   sync.Mutex // guards live and every shared.refs
	live *shared
)

// shared is the Env itself, to which all references and sessions point.
type shared struct {
	id    uint64
	refs  int
	pools pools
	done  chan struct{}
}

// An Env is one reference to the process's Env. Each reference counts once,
// however often it is released, so a double release cannot take the Env from
// its other users. Its methods are safe for concurrent use.
type Env struct {
	shared   *shared
	released atomic.Bool
}

// Acquire returns a new reference to the process's Env, and makes the Env from
// opts if there is none. One whose teardown has begun counts as none. If the
// construction fails, all of it is undone.
//
// An Env that exists is not changed: it must already have a pool of each name in
// opts, or Acquire fails with [ErrNoPool]. A pool's Spawn hook must not call
// this package.
func Acquire(opts Options) (*Env, error) {
	caller := marker.Caller()
	if err := opts.check(); err != nil {
		return nil, err
	}
	mu.Lock()
	defer mu.Unlock()
	if live != nil {
		for _, p := range opts.Pools {
			if _, err := live.pools.find(p.Name); err != nil {
				return nil, fmt.Errorf("%w in the Env that an earlier call made", err)
			}
		}
		live.refs++
		marker.EnvCreate.Fire(live.id, 0, caller)
		return &Env{shared: live}, nil
	}

	s := &shared{id: marker.NewID(), refs: 1, done: make(chan struct{})}
	marker.EnvCreate.Fire(s.id, 0, caller)
	if err := s.pools.start(opts, sched.Owner{ID: s.id, Env: s.id}, caller); err != nil {
		marker.EnvRelease.Fire(s.id, 0, caller)
		s.pools.close(caller)
		marker.EnvDestroy.Fire(s.id, 0, caller)
		return nil, err
	}
	live = s
	return &Env{shared: s}, nil
}

// ID identifies the Env, as it does in traces. All references to one Env have
// the same id, and no later Env has it again.
func (e *Env) ID() uint64 { return e.shared.id }

// Pool returns one of the Env's pools, which stays open until the Env is torn
// down. It fails with [ErrNoPool] or [ErrReleased].
func (e *Env) Pool(name string) (*pool.Pool, error) {
	if e.released.Load() {
		return nil, ErrReleased
	}
	return e.shared.pools.find(name)
}

// NewKey is [thread.NewKey] for a key that the Env closes, newest first, after
// it has joined its workers. It fails with [ErrReleased].
func NewKey[T any](e *Env, destroy func(T)) (*thread.Key[T], error) {
	mu.Lock()
	defer mu.Unlock()
	if e.released.Load() {
		return nil, ErrReleased
	}
	return (*thread.Key[T])(local.NewKey(e.shared.id, destroy)), nil
}

// Release gives up this reference. If no other reference and no session is
// left, it drains and joins the Env's pools and closes its keys before it
// returns. On a worker of the Env or of one of its sessions, that happens in the
// background: see [Env.Done].
//
// Releasing a reference again returns [ErrReleased] and changes nothing.
// Releasing nil does nothing.
func (e *Env) Release() error {
	if e == nil {
		return nil
	}
	caller := marker.Caller()
	marker.EnvRelease.Fire(e.shared.id, 0, caller)
	if e.released.Swap(true) {
		return ErrReleased
	}
	e.shared.unref(caller)
	return nil
}

// Done returns a channel that is closed when the Env's teardown is complete.
func (e *Env) Done() <-chan struct{} { return e.shared.done }

func (s *shared) unref(caller uintptr) {
	mu.Lock()
	s.refs--
	last := s.refs == 0
	if last {
		live = nil
	}
	mu.Unlock()
	if !last {
		return
	}
	s.offWorkers(func() {
		s.pools.close(caller)
		local.CloseOwned(s.id)
		marker.EnvDestroy.Fire(s.id, 0, caller)
		close(s.done)
	})
}

// offWorkers runs a teardown anywhere but on the Env's workers. It joins some
// of them, and the tasks that it drains may be waiting for any of the others.
func (s *shared) offWorkers(teardown func()) {
	if owner, _ := sched.OnWorker(); owner.Env == s.id {
		sched.Background(teardown)
	} else {
		teardown()
	}
}
