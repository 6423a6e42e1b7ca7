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
	"github.com/ortrace/ortrace/runtime/internal/core"
	"github.com/ortrace/ortrace/runtime/pool"
	"github.com/ortrace/ortrace/runtime/thread"
)

var (
	// ErrReleased is returned when an Env reference or a session is used, or
	// released again, after its release.
	ErrReleased = core.ErrReleased
	// ErrNoPool is wrapped by errors about a name that no pool has.
	ErrNoPool = core.ErrNoPool
)

// Options describe an Env or a session.
type Options struct {
	// Pools lists the pools to start, each with a different name. They are closed
	// last to first, so a pool's tasks may rely on the pools listed before it.
	Pools []pool.Options
}

func (o Options) pools() []core.PoolOptions {
	pools := make([]core.PoolOptions, len(o.Pools))
	for i, p := range o.Pools {
		pools[i] = core.PoolOptions{Name: p.Name, Workers: p.Workers, Spin: p.Spin, Thread: core.ThreadOptions(p.Thread)}
	}
	return pools
}

// An Env is one reference to the process's Env. Each reference counts once,
// however often it is released, so a double release cannot take the Env from
// its other users. Its methods are safe for concurrent use.
type Env struct{ core *core.Env }

// Acquire returns a new reference to the process's Env, and makes the Env from
// opts if there is none. One whose teardown has begun counts as none. If the
// construction fails, all of it is undone.
//
// An Env that exists is not changed: it must already have a pool of each name in
// opts, or Acquire fails with [ErrNoPool]. A pool's Spawn hook must not call
// this package.
func Acquire(opts Options) (*Env, error) {
	e, err := core.Acquire(opts.pools(), core.Caller())
	if err != nil {
		return nil, err
	}
	return &Env{e}, nil
}

// ID identifies the Env, as it does in traces. All references to one Env have
// the same id, and no later Env has it again.
func (e *Env) ID() uint64 { return e.core.ID() }

// Pool returns one of the Env's pools, which stays open until the Env is torn
// down. It fails with [ErrNoPool] or [ErrReleased].
func (e *Env) Pool(name string) (*pool.Pool, error) {
	p, err := e.core.Pool(name)
	return (*pool.Pool)(p), err
}

// NewKey is [thread.NewKey] for a key that the Env closes, newest first, after
// it has joined its workers. It fails with [ErrReleased].
func NewKey[T any](e *Env, destroy func(T)) (*thread.Key[T], error) {
	k, err := core.NewKey(e.core, destroy)
	if err != nil {
		return nil, err
	}
	return (*thread.Key[T])(k), nil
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
	return e.core.Release(core.Caller())
}

// Done returns a channel that is closed when the Env's teardown is complete.
func (e *Env) Done() <-chan struct{} { return e.core.Done() }
