//go:build linux && cgo

package env_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/ortrace/ortrace/runtime/env"
	"github.com/ortrace/ortrace/runtime/internal/seeded"
	"github.com/ortrace/ortrace/runtime/pool"
	"github.com/ortrace/ortrace/runtime/thread"
)

// A holder is an Env reference or a session, with what the model knows of it.
type holder struct {
	object interface {
		Pool(string) (*pool.Pool, error)
		Release() error
		Done() <-chan struct{}
	}
	env      *env.Env // the reference itself, or the one that made the session
	pools    []string
	released bool
}

// A model drives the runtime at random, with tasks left running in between, and
// predicts every result from a count of unreleased holders.
type model struct {
	holders []*holder
	count   map[uint64]int // by Env id
	keys    []*thread.Key[*atomic.Int32]
	tasks   []*pool.Future[int]
	calls   []*atomic.Int32 // per task: how often it ran
	values  []*atomic.Int32 // per task: values that it stored, less those destroyed
}

func (m *model) pick(t *rapid.T) *holder {
	if len(m.holders) == 0 {
		t.Skip("nothing has been acquired")
	}
	// Counted from the end, as rapid favours small numbers and late holders are alive.
	return m.holders[len(m.holders)-1-rapid.IntRange(0, len(m.holders)-1).Draw(t, "holder")]
}

func (h *holder) want() error {
	if h.released {
		return env.ErrReleased
	}
	return nil
}

func (m *model) pickPool(t *rapid.T, h *holder) *pool.Pool {
	p, err := h.object.Pool(rapid.SampledFrom(h.pools).Draw(t, "pool"))
	is(t, err, h.want())
	return p
}

func (m *model) add(h *holder) {
	m.holders = append(m.holders, h)
	m.count[h.env.ID()]++
}

func (m *model) acquire(t *rapid.T) {
	opts := withPools("global")
	opts.Pools[0].Workers = rapid.IntRange(1, 3).Draw(t, "workers")
	e := must(env.Acquire(opts))
	for id, n := range m.count {
		if (n > 0) != (id == e.ID()) {
			t.Fatalf("acquired Env %d while Env %d has %d holders", e.ID(), id, n)
		}
	}
	m.add(&holder{object: e, env: e, pools: []string{"global"}})
}

func (m *model) session(t *rapid.T) {
	h := m.pick(t)
	e, ok := h.object.(*env.Env)
	if !ok {
		t.Skip("not a reference")
	}
	own := rapid.SampledFrom([][]string{nil, {"own"}}).Draw(t, "own")
	if !h.released && rapid.IntRange(0, 4).Draw(t, "fail") == 4 {
		_, err := e.NewSession(failing(withPools(own...)))
		is(t, err, thread.ErrInvalid)
		return
	}
	s, err := e.NewSession(withPools(own...))
	if is(t, err, h.want()); err == nil {
		m.add(&holder{object: s, env: e, pools: append([]string{"global"}, own...)})
	}
}

func (m *model) newKey(t *rapid.T) {
	k, err := env.NewKey(m.pick(t).env, func(v *atomic.Int32) { v.Add(-1) })
	if err == nil {
		m.keys = append(m.keys, k)
	} else {
		is(t, err, env.ErrReleased)
	}
}

func (m *model) closeKey(t *rapid.T) {
	if len(m.keys) == 0 {
		t.Skip("no key")
	}
	if err := m.keys[rapid.IntRange(0, len(m.keys)-1).Draw(t, "key")].Close(); err != nil {
		is(t, err, thread.ErrClosed)
	}
}

func (m *model) submit(t *rapid.T) {
	p := m.pickPool(t, m.pick(t))
	if p == nil {
		return
	}
	keys, calls, values := m.keys, new(atomic.Int32), new(atomic.Int32)
	n := rapid.IntRange(0, 8).Draw(t, "loop")
	ctx, cancel := context.WithCancel(context.Background())
	task := pool.Submit(ctx, p, func(context.Context) (int, error) {
		calls.Add(1)
		return n, p.ParallelFor(context.Background(), n, 1, func(int, int) error {
			for _, k := range keys {
				if _, ok, _ := k.Get(); ok {
					continue
				}
				if err := k.Set(values); err == nil {
					values.Add(1)
				} else if !errors.Is(err, thread.ErrClosed) {
					return err
				}
			}
			return nil
		})
	})
	t.Cleanup(cancel)
	if rapid.IntRange(0, 3).Draw(t, "cancel") == 3 {
		cancel()
	}
	m.tasks, m.calls, m.values = append(m.tasks, task), append(m.calls, calls), append(m.values, values)
}

func (m *model) release(t *rapid.T) {
	h := m.pick(t)
	if h.released || rapid.Bool().Draw(t, "directly") {
		m.releaseHere(t, h)
		return
	}
	is(t, on(m.pickPool(t, h), h.object.Release), nil)
	m.drop(h)
	if _, session := h.object.(*env.Session); session || m.count[h.env.ID()] == 0 {
		<-h.object.Done()
	}
	if m.count[h.env.ID()] == 0 {
		<-h.env.Done()
	}
}

func (m *model) releaseHere(t *rapid.T, h *holder) {
	is(t, h.object.Release(), h.want())
	m.drop(h)
}

func (m *model) drop(h *holder) {
	if !h.released {
		h.released = true
		m.count[h.env.ID()]--
	}
}

func (m *model) check(t *rapid.T) {
	for _, h := range m.holders {
		if n, gone := m.count[h.env.ID()], isDone(h.env.Done()); gone != (n == 0) {
			t.Fatalf("Env %d has %d holders, and torn down is %v", h.env.ID(), n, gone)
		}
	}
}

func TestRandomSequences(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		m := &model{count: map[uint64]int{}}
		// A failed run must not leave its Env to the next.
		t.Cleanup(func() {
			for _, h := range m.holders {
				_ = h.object.Release()
			}
		})
		t.Repeat(map[string]func(*rapid.T){
			"acquire": m.acquire, "session": m.session, "release": m.release,
			"new key": m.newKey, "close key": m.closeKey, "submit": m.submit, "": m.check,
		})
		for _, h := range m.holders {
			m.releaseHere(t, h)
		}
		m.check(t)
		nothingLeft(t)
		for i, task := range m.tasks {
			if !isDone(task.Done()) {
				t.Fatalf("task %d outlived its pool", i)
			}
			want := int32(1)
			if _, err := task.Wait(); err != nil {
				is(t, err, context.Canceled)
				want = 0
			}
			if calls, left := m.calls[i].Load(), m.values[i].Load(); calls != want || left != 0 {
				t.Fatalf("task %d ran %d times, want %d; its values were stored %d times more than destroyed", i, calls, want, left)
			}
		}
	})
}
