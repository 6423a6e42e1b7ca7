//go:build linux && cgo

package env_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ortrace/ortrace/runtime/env"
	"github.com/ortrace/ortrace/runtime/internal/core"
	"github.com/ortrace/ortrace/runtime/pool"
	"github.com/ortrace/ortrace/runtime/thread"
)

func withPools(names ...string) (opts env.Options) {
	for _, name := range names {
		opts.Pools = append(opts.Pools, pool.Options{Name: name, Workers: 1})
	}
	return opts
}

// failing adds a pool whose worker cannot start.
func failing(opts env.Options) env.Options {
	opts.Pools = append(opts.Pools, pool.Options{Name: "bad", Thread: thread.Options{StackSize: 1}})
	return opts
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type tester interface {
	Helper()
	Errorf(string, ...any)
}

func is(t tester, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("error = %v, want %v", got, want)
	}
}

func submit(p *pool.Pool, fn func() error) *pool.Future[int] {
	return pool.Submit(context.Background(), p, func(context.Context) (int, error) { return 0, fn() })
}

func on(p *pool.Pool, fn func() error) error {
	_, err := submit(p, fn).Wait()
	return err
}

func isDone(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func nothingLeft(t tester) {
	t.Helper()
	if threads, keys := core.Count(); threads != 0 || keys != 0 {
		t.Errorf("%d threads are attached and %d keys open", threads, keys)
	}
}

func TestTeardownOrder(t *testing.T) {
	var order []string
	note := func(v string) { order = append(order, v) }
	e := must(env.Acquire(withPools("first", "second")))
	older, newer := must(env.NewKey(e, note)), must(env.NewKey(e, note))
	s := must(e.NewSession(withPools("own")))
	for _, name := range []string{"first", "own", "second"} {
		is(t, on(must(s.Pool(name)), func() error { return older.Set(name) }), nil)
	}
	set := make(chan error)
	bystander := must(thread.Start(thread.Options{}, func() error {
		set <- errors.Join(older.Set("older key"), newer.Set("newer key"))
		<-e.Done()
		return nil
	}))
	is(t, <-set, nil)

	is(t, e.Release(), nil)
	is(t, s.Release(), nil)
	if want := []string{"own", "second", "first", "newer key", "older key"}; !slices.Equal(order, want) {
		t.Errorf("order = %q, want %q", order, want)
	}
	is(t, bystander.Join(), nil)
	nothingLeft(t)
}

func TestDoubleAndStaleRelease(t *testing.T) {
	a, b := must(env.Acquire(withPools("p"))), must(env.Acquire(env.Options{}))
	is(t, a.Release(), nil)
	is(t, a.Release(), env.ErrReleased)
	p := must(b.Pool("p"))
	is(t, p.Close(), pool.ErrOwned)
	is(t, on(p, func() error { return nil }), nil)
	is(t, b.Release(), nil)

	later := must(env.Acquire(env.Options{}))
	is(t, b.Release(), env.ErrReleased)
	if later.ID() == b.ID() || isDone(later.Done()) {
		t.Error("a stale reference reached the next Env")
	}
	is(t, later.Release(), nil)
	is(t, (*env.Env)(nil).Release(), nil)
	is(t, (*env.Session)(nil).Release(), nil)
}

func TestReleaseOnAWorker(t *testing.T) {
	e := must(env.Acquire(withPools("global")))
	s := must(e.NewSession(withPools("own")))
	global, own := must(s.Pool("global")), must(s.Pool("own"))
	// The session cannot drain until the worker that releases it is free again.
	released := make(chan struct{})
	queued := submit(own, func() error { <-released; return on(global, func() error { return nil }) })
	is(t, on(global, s.Release), nil)
	close(released)
	<-s.Done()
	_, err := queued.Wait()
	is(t, err, nil)

	is(t, on(global, e.Release), nil)
	<-e.Done()
	nothingLeft(t)
}

func TestReleaseInAKeyDestructor(t *testing.T) {
	e := must(env.Acquire(withPools("p")))
	key := must(env.NewKey(e, func(e *env.Env) { is(t, e.Release(), nil) }))
	is(t, must(thread.Start(thread.Options{}, func() error { return key.Set(e) })).Join(), nil)
	if !isDone(e.Done()) {
		t.Error("the Env is still there")
	}
	nothingLeft(t)
}

func TestFailedConstructionRollsBack(t *testing.T) {
	for _, opts := range []env.Options{failing(withPools("a", "b")), withPools("a", "a")} {
		_, err := env.Acquire(opts)
		is(t, err, thread.ErrInvalid)
		nothingLeft(t)

		e := must(env.Acquire(env.Options{}))
		_, err = e.NewSession(opts)
		is(t, err, thread.ErrInvalid)
		_, err = env.Acquire(withPools("a"))
		is(t, err, env.ErrNoPool)
		is(t, e.Release(), nil)
		if !isDone(e.Done()) {
			t.Error("a failed call kept the Env alive")
		}
		nothingLeft(t)
	}
}

func TestConcurrentUsers(t *testing.T) {
	var users sync.WaitGroup
	for range 4 {
		users.Go(func() {
			for range 100 {
				e := must(env.Acquire(withPools("p")))
				s := must(e.NewSession(env.Options{}))
				is(t, e.Release(), nil)
				is(t, on(must(s.Pool("p")), func() error { return nil }), nil)
				is(t, s.Release(), nil)
			}
		})
	}
	users.Wait()
	nothingLeft(t)
}

// usage is what a leak would make grow.
type usage struct{ threads, mappings, heap int }

func measure() (u usage) {
	u.threads = len(must(os.ReadDir("/proc/self/task")))
	// A thread that has exited but was never joined shows only as its stack.
	u.mappings = strings.Count(string(must(os.ReadFile("/proc/self/maps"))), "\n")
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	u.heap = int(stats.HeapAlloc + stats.StackInuse)
	return u
}

func TestCyclesLeaveNothingBehind(t *testing.T) {
	cycles := 10000
	if testing.Short() {
		cycles = 1000
	}
	destroyed := 0
	global, own := withPools("global"), withPools("own")
	global.Pools[0].Spin, own.Pools[0].Spin = -1, -1
	cycle := func(n int) {
		for range n {
			e := must(env.Acquire(global))
			key := must(env.NewKey(e, func([]byte) { destroyed++ }))
			s := must(e.NewSession(own))
			for _, name := range []string{"global", "own"} {
				submit(must(s.Pool(name)), func() error { return key.Set(make([]byte, 1024)) })
			}
			is(t, errors.Join(e.Release(), s.Release()), nil)
		}
	}
	cycle(100)
	before := measure()
	destroyed = 0
	cycle(cycles)
	after := measure()
	t.Logf("before %+v, after %d cycles %+v", before, cycles, after)
	nothingLeft(t)
	// Go starts a few threads of its own as it sees fit, and keeps them.
	slack := 8 + runtime.GOMAXPROCS(0)
	started := after.threads - before.threads
	if destroyed != 2*cycles || started > slack ||
		after.mappings > before.mappings+8*slack || after.heap > before.heap+128<<10+max(started, 0)*64<<10 {
		t.Errorf("destroyed %d values of %d, or something grew", destroyed, 2*cycles)
	}
}
