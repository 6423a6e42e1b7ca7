//go:build linux && cgo

package pool_test

import (
	"context"
	"io"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ortrace/ortrace/runtime/internal/seeded"
	"github.com/ortrace/ortrace/runtime/pool"
	"github.com/ortrace/ortrace/runtime/thread"
)

func TestLoopCoversEachIndexOnce(t *testing.T) {
	pools := []*pool.Pool{start(t, pool.Options{Workers: 1}), start(t, pool.Options{Workers: 4, Spin: -1})}
	seeded.Check(t, func(t *rapid.T) {
		p := pools[rapid.IntRange(0, 1).Draw(t, "pool")]
		rows, columns := rapid.IntRange(0, 20).Draw(t, "rows"), rapid.IntRange(0, 300).Draw(t, "columns")
		grain := rapid.IntRange(0, 400).Draw(t, "grain")
		visits := make([]int, rows*columns)
		err := p.ParallelFor(t.Context(), rows, 1, func(row, _ int) error {
			return p.ParallelFor(t.Context(), columns, grain, func(lo, hi int) error {
				if lo >= hi || grain > 0 && (lo%grain != 0 || hi != min(lo+grain, columns)) {
					t.Errorf("chunk [%d, %d)", lo, hi)
				}
				for i := lo; i < hi; i++ {
					visits[row*columns+i]++
				}
				return nil
			})
		})
		if err != nil {
			t.Fatal(err)
		}
		for i, n := range visits {
			if n != 1 {
				t.Fatalf("index %d was visited %d times", i, n)
			}
		}
	})
}

func TestLoopOverTheLargestRange(t *testing.T) {
	p := start(t, pool.Options{Workers: 2})
	for _, grain := range []int{0, math.MaxInt/2 + 1, math.MaxInt - 1, math.MaxInt} {
		var covered atomic.Int64
		is(t, p.ParallelFor(t.Context(), math.MaxInt, grain, func(lo, hi int) error { covered.Add(int64(hi - lo)); return nil }), nil)
		if covered.Load() != math.MaxInt {
			t.Errorf("grain %d covered %d", grain, covered.Load())
		}
	}
	is(t, p.ParallelFor(t.Context(), -1, 0, nil), thread.ErrInvalid)
}

func TestEveryThreadTakesPart(t *testing.T) {
	for _, spin := range []time.Duration{0, -1} {
		p := start(t, pool.Options{Workers: 3, Spin: spin})
		for i := range 50 {
			// Tiny loops teach the pool to keep a loop on its caller.
			for range i % 10 * 30 {
				is(t, p.ParallelFor(t.Context(), 4, 1, func(int, int) error { return nil }), nil)
			}
			var all sync.WaitGroup
			all.Add(4)
			is(t, p.ParallelFor(t.Context(), 4, 1, func(int, int) error { all.Done(); all.Wait(); return nil }), nil)
		}
	}
}

func TestKeysWorkInEveryChunk(t *testing.T) {
	var live atomic.Int32
	key := thread.NewKey(func(tid int) {
		if live.Add(-1); tid != syscall.Gettid() {
			t.Error("a value was destroyed on another thread")
		}
	})
	defer key.Close()
	p := start(t, pool.Options{Workers: 1})
	use := func(int, int) error {
		runtime.Gosched()
		tid, ok, err := key.Get()
		if ok && tid != syscall.Gettid() {
			t.Error("a chunk got another thread's value")
		}
		if ok || err != nil {
			return err
		}
		live.Add(1)
		return key.Set(syscall.Gettid())
	}
	for range 20 {
		is(t, p.ParallelFor(t.Context(), 4, 1, func(int, int) error { return p.ParallelFor(t.Context(), 8, 1, use) }), nil)
	}
	is(t, key.Set(0), thread.ErrGoroutine)
	is(t, p.Close(), nil)
	if live.Load() != 0 {
		t.Errorf("%d values were left", live.Load())
	}
}

func TestLoopNeedsNoWorker(t *testing.T) {
	p := start(t, pool.Options{Workers: 2})
	defer occupy(t, p, func() {})()
	// This nests deeper than the number of loops that a pool offers to its workers.
	calls := 0
	var descend func(int) error
	descend = func(depth int) error {
		return p.ParallelFor(t.Context(), 2, 1, func(lo, _ int) error {
			if calls++; lo == 0 && depth > 1 {
				return descend(depth - 1)
			}
			return nil
		})
	}
	is(t, descend(100), nil)
	if calls != 200 {
		t.Errorf("%d calls, want 200", calls)
	}
}

// Neither loop would end if it went on to its last index.
func TestLoopStopsEarly(t *testing.T) {
	p := start(t, pool.Options{Workers: 2})
	is(t, p.ParallelFor(t.Context(), math.MaxInt, 1, func(lo, _ int) error {
		if lo == 100 {
			return io.EOF
		}
		return nil
	}), io.EOF)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	is(t, p.ParallelFor(ctx, math.MaxInt, 1, func(int, int) error { cancel(); return nil }), context.Canceled)
}

func TestWarmLoopDoesNotAllocate(t *testing.T) {
	p := start(t, pool.Options{Workers: 1})
	body := func(int, int) error { return nil }
	if n := testing.AllocsPerRun(200, func() { _ = p.ParallelFor(context.Background(), 100, 0, body) }); n != 0 {
		t.Errorf("%v allocations a call", n)
	}
}
