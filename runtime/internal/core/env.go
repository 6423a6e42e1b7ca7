//go:build linux && cgo

package core

// #include "layer.h"
import "C"

// An Env is one reference to the process's Env.
type Env struct {
	*Object
	c C.ortrace_env
}

// Acquire returns a new reference.
func Acquire(pools []PoolOptions, caller uintptr) (*Env, error) {
	var e C.ortrace_env
	c := new(construction)
	first, count := c.pools(pools...)
	if err := c.finish(caller, func() C.ortrace_status { return C.ortrace_env_acquire(first, count, &e) }); err != nil {
		return nil, err
	}
	return &Env{object(e.id), e}, nil
}

// Release gives up the reference.
func (e *Env) Release(caller uintptr) error {
	return call(caller, ErrReleased, func() C.ortrace_status { return C.ortrace_env_release(e.c) })
}

// Pool finds one of the Env's pools.
func (e *Env) Pool(name string) (*Object, error) {
	return findPool(name, func(name *C.char, p *C.ortrace_pool) C.ortrace_status {
		return C.ortrace_env_pool(e.c, name, p)
	})
}

// A Session holds the Env and may have pools of its own.
type Session struct {
	*Object
	c C.ortrace_session
}

// NewSession starts a session.
func (e *Env) NewSession(pools []PoolOptions, caller uintptr) (*Session, error) {
	var s C.ortrace_session
	c := new(construction)
	first, count := c.pools(pools...)
	err := c.finish(caller, func() C.ortrace_status { return C.ortrace_session_create(e.c, first, count, &s) })
	if err != nil {
		return nil, err
	}
	return &Session{object(s.id), s}, nil
}

// Release ends the session.
func (s *Session) Release(caller uintptr) error {
	return call(caller, ErrReleased, func() C.ortrace_status { return C.ortrace_session_release(s.c) })
}

// Pool finds a pool of the session or of its Env.
func (s *Session) Pool(name string) (*Object, error) {
	return findPool(name, func(name *C.char, p *C.ortrace_pool) C.ortrace_status {
		return C.ortrace_session_pool(s.c, name, p)
	})
}

func findPool(name string, find func(*C.char, *C.ortrace_pool) C.ortrace_status) (*Object, error) {
	var found C.ortrace_pool
	c := new(construction)
	text := c.name(name)
	if err := c.finish(0, func() C.ortrace_status { return find(text, &found) }); err != nil {
		return nil, err
	}
	if p := object(found.id); p != nil {
		return p, nil
	}
	return nil, ErrReleased // just now
}
