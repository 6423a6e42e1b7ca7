//go:build linux && cgo

package env

import (
	"sync/atomic"

	"github.com/ortrace/ortrace/runtime/internal/marker"
	"github.com/ortrace/ortrace/runtime/internal/sched"
	"github.com/ortrace/ortrace/runtime/pool"
)

// A Session is one user's work within the Env. It keeps the Env alive, even
// after every reference has been released. Its methods are safe for concurrent use.
type Session struct {
	id       uint64
	env      *shared
	pools    pools
	released atomic.Bool
	done     chan struct{}
}

// NewSession starts a session that owns the pools in opts, if any. If the
// construction fails, all of it is undone. A released reference gives
// [ErrReleased].
func (e *Env) NewSession(opts Options) (*Session, error) {
	caller := marker.Caller()
	if err := opts.check(); err != nil {
		return nil, err
	}
	// Release sets the flag before it takes the lock, so the count is not yet zero.
	mu.Lock()
	if e.released.Load() {
		mu.Unlock()
		return nil, ErrReleased
	}
	e.shared.refs++
	mu.Unlock()

	s := &Session{id: marker.NewID(), env: e.shared, done: make(chan struct{})}
	marker.SessionCreate.Fire(s.id, s.env.id, caller)
	if err := s.pools.start(opts, sched.Owner{ID: s.id, Env: s.env.id}, caller); err != nil {
		marker.SessionRelease.Fire(s.id, s.env.id, caller)
		s.destroy(caller)
		return nil, err
	}
	return s, nil
}

// ID identifies the session, as it does in traces.
func (s *Session) ID() uint64 { return s.id }

// Pool returns the session's own pool of that name, or else the Env's. It fails
// with [ErrNoPool] or [ErrReleased].
func (s *Session) Pool(name string) (*pool.Pool, error) {
	if s.released.Load() {
		return nil, ErrReleased
	}
	if p, err := s.pools.find(name); err == nil {
		return p, nil
	}
	return s.env.pools.find(name)
}

// Release drains and joins the session's own pools, and then tears the Env down
// if nothing else holds it. Tasks on the Env's pools are drained only then. On a
// worker of the Env or of one of its sessions, all this happens in the
// background: see [Session.Done].
//
// Releasing a session again returns [ErrReleased] and changes nothing.
// Releasing nil does nothing.
func (s *Session) Release() error {
	if s == nil {
		return nil
	}
	caller := marker.Caller()
	marker.SessionRelease.Fire(s.id, s.env.id, caller)
	if s.released.Swap(true) {
		return ErrReleased
	}
	s.env.offWorkers(func() { s.destroy(caller) })
	return nil
}

// Done returns a channel that is closed when the work of Release is complete.
func (s *Session) Done() <-chan struct{} { return s.done }

func (s *Session) destroy(caller uintptr) {
	s.pools.close(caller)
	marker.SessionDestroy.Fire(s.id, s.env.id, caller)
	s.env.unref(caller)
	close(s.done)
}
