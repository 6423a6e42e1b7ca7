//go:build linux && cgo

package env

import (
	"github.com/ortrace/ortrace/runtime/internal/core"
	"github.com/ortrace/ortrace/runtime/pool"
)

// A Session is one user's work within the Env. It keeps the Env alive, even
// after every reference has been released. Its methods are safe for concurrent use.
type Session struct{ core *core.Session }

// NewSession starts a session that owns the pools in opts, if any. If the
// construction fails, all of it is undone. A released reference gives
// [ErrReleased].
func (e *Env) NewSession(opts Options) (*Session, error) {
	s, err := e.core.NewSession(opts.pools(), core.Caller())
	if err != nil {
		return nil, err
	}
	return &Session{s}, nil
}

// ID identifies the session, as it does in traces.
func (s *Session) ID() uint64 { return s.core.ID() }

// Pool returns the session's own pool of that name, or else the Env's. It fails
// with [ErrNoPool] or [ErrReleased].
func (s *Session) Pool(name string) (*pool.Pool, error) {
	p, err := s.core.Pool(name)
	return (*pool.Pool)(p), err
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
	return s.core.Release(core.Caller())
}

// Done returns a channel that is closed when the work of Release is complete.
func (s *Session) Done() <-chan struct{} { return s.core.Done() }
