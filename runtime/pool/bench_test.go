//go:build linux && cgo

package pool_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/ortrace/ortrace/runtime/pool"
)

// BenchmarkIdle reports the whole process's processor time while a pool that
// has just worked has nothing to do.
func BenchmarkIdle(b *testing.B) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	p := start(b, pool.Options{Workers: 4})
	var used, idle time.Duration
	for b.Loop() {
		if err := p.ParallelFor(b.Context(), 100, 1, func(int, int) error { return nil }); err != nil {
			b.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
		before, since := cpu(), time.Now()
		time.Sleep(time.Second)
		used += cpu() - before
		idle += time.Since(since)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*used.Seconds()/idle.Seconds(), "%cpu")
}

func BenchmarkSubmitAndWait(b *testing.B) {
	p := start(b, pool.Options{Workers: 1})
	b.ReportAllocs()
	for b.Loop() {
		if _, err := pool.Submit(context.Background(), p, func(context.Context) (int, error) { return 0, nil }).Wait(); err != nil {
			b.Fatal(err)
		}
	}
}

// start returns a pool that is gone by the end of the test.
func start(tb testing.TB, opts pool.Options) *pool.Pool {
	tb.Helper()
	p, err := pool.New(opts)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		_ = p.Close()
		<-p.Done()
	})
	return p
}
