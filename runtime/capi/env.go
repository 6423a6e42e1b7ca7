//go:build linux && cgo

package main

// #include "bridge.h"
import "C"

import (
	"github.com/ortrace/ortrace/runtime/env"
	"github.com/ortrace/ortrace/runtime/internal/marker"
)

var (
	envs     table[env.Env] // by reference
	sessions table[env.Session]
)

//export rtEnvAcquire
func rtEnvAcquire(pools *C.ortrace_pool_options, count C.size_t, out *C.ortrace_env) C.ortrace_status {
	opts, err := envOptions(pools, count)
	if err != nil {
		return report(err)
	}
	e, err := env.Acquire(opts)
	if err == nil {
		out.id, out.reference = C.uint64_t(e.ID()), envs.add(e)
	}
	return report(err)
}

//export rtEnvRelease
func rtEnvRelease(h C.ortrace_env) C.ortrace_status {
	e := envs.take(h.reference)
	if e == nil {
		marker.EnvRelease.Fire(uint64(h.id), 0, marker.Caller())
		return stale("Env", h.id)
	}
	return report(e.Release())
}

//export rtEnvPool
func rtEnvPool(h C.ortrace_env, name *C.char, out *C.ortrace_pool) C.ortrace_status {
	e := envs.get(h.reference)
	if e == nil {
		return stale("Env", h.id)
	}
	p, err := e.Pool(C.GoString(name))
	return lend(p, err, out)
}

//export rtSessionCreate
func rtSessionCreate(h C.ortrace_env, pools *C.ortrace_pool_options, count C.size_t, out *C.ortrace_session) C.ortrace_status {
	e := envs.get(h.reference)
	if e == nil {
		return stale("Env", h.id)
	}
	opts, err := envOptions(pools, count)
	if err != nil {
		return report(err)
	}
	s, err := e.NewSession(opts)
	if err == nil {
		out.id, out.env_id = C.uint64_t(s.ID()), C.uint64_t(e.ID())
		sessions.objects.Store(out.id, s)
	}
	return report(err)
}

//export rtSessionRelease
func rtSessionRelease(h C.ortrace_session) C.ortrace_status {
	s := sessions.take(h.id)
	if s == nil {
		marker.SessionRelease.Fire(uint64(h.id), uint64(h.env_id), marker.Caller())
		return stale("session", h.id)
	}
	return report(s.Release())
}

//export rtSessionPool
func rtSessionPool(h C.ortrace_session, name *C.char, out *C.ortrace_pool) C.ortrace_status {
	s := sessions.get(h.id)
	if s == nil {
		return stale("session", h.id)
	}
	p, err := s.Pool(C.GoString(name))
	return lend(p, err, out)
}
