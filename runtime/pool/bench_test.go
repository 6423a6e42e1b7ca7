//go:build linux && cgo

package pool_test

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/runtime/pool"
)

// mix is the work for one index. testdata/peers.cc has the same.
func mix(values []uint64) {
	for i, x := range values {
		values[i] = (x^x>>29)*6364136223846793005 + 1
	}
}

// A contender warms up with a number of calls of an n-index loop and times as
// many again. The checksum proves that all contenders did the same work.
type contender func(b *testing.B, n, calls int) (nsPerCall float64, checksum uint64)

func measure(values []uint64, calls int, loop func()) (nsPerCall float64, checksum uint64) {
	for range calls {
		loop()
	}
	start := time.Now()
	for range calls {
		loop()
	}
	elapsed := time.Since(start)
	for _, v := range values {
		checksum += v
	}
	return float64(elapsed) / float64(calls), checksum
}

func serial(_ *testing.B, n, calls int) (float64, uint64) {
	values := make([]uint64, n)
	return measure(values, calls, func() { mix(values) })
}

func parallelFor(b *testing.B, n, calls int) (float64, uint64) {
	p := start(b, pool.Options{Workers: 1})
	defer p.Close()
	values := make([]uint64, n)
	body := func(lo, hi int) error { mix(values[lo:hi]); return nil }
	return measure(values, calls, func() {
		if err := p.ParallelFor(context.Background(), n, 0, body); err != nil {
			b.Fatal(err)
		}
	})
}

func channelPool(_ *testing.B, n, calls int) (float64, uint64) {
	values := make([]uint64, n)
	work := make(chan []uint64, 2)
	defer close(work)
	var pending sync.WaitGroup
	for range 2 {
		go func() {
			runtime.LockOSThread()
			for chunk := range work {
				mix(chunk)
				pending.Done()
			}
		}()
	}
	return measure(values, calls, func() {
		pending.Add(2)
		work <- values[:n/2]
		work <- values[n/2:]
		pending.Wait()
	})
}

func peer(program, name string) contender {
	return func(b *testing.B, n, calls int) (ns float64, checksum uint64) {
		out := fixture.Run(b, program, name, strconv.Itoa(n), strconv.Itoa(calls))
		if _, err := fmt.Sscan(out, &ns, &checksum); err != nil {
			b.Fatal(err)
		}
		return ns, checksum
	}
}

// BenchmarkSideBySide times one warm loop on two threads in every contender, in
// turns so that all meet the same noise, and reports the medians. "x-best-peer"
// is ParallelFor's time over that of the faster of OpenMP and oneTBB, and
// "x-vs-channel" is how many times faster it is than the channel-fed pool.
//
//	go test ./runtime/pool -run '^$' -bench SideBySide -benchtime 9x
func BenchmarkSideBySide(b *testing.B) {
	const calls = 5000
	if exec.Command(fixture.Need(b, "pkg-config"), "--exists", "tbb").Run() != nil {
		fixture.Missing(b, "oneTBB is not installed: install libtbb-dev")
	}
	// Go does not vectorise, and the subject is scheduling, not code generation.
	peers := fixture.Build(b, "testdata/peers.cc", "-fopenmp", "-fno-tree-vectorize", "-ltbb")
	contenders := []struct {
		name string
		run  contender
	}{
		{"pool", parallelFor},
		{"openmp", peer(peers, "openmp")},
		{"tbb", peer(peers, "tbb")},
		{"channel", channelPool},
		{"serial-go", serial},
		{"serial-c", peer(peers, "serial")},
	}
	for _, n := range []int{256, 1024, 4096} {
		b.Run(fmt.Sprint("n=", n), func(b *testing.B) {
			_, want := serial(b, n, calls)
			times := map[string][]float64{}
			for b.Loop() {
				for _, c := range contenders {
					ns, checksum := c.run(b, n, calls)
					if checksum != want {
						b.Fatalf("%s: checksum %d, want %d", c.name, checksum, want)
					}
					times[c.name] = append(times[c.name], ns)
				}
			}
			median := map[string]float64{}
			for name, ns := range times {
				slices.Sort(ns)
				median[name] = ns[len(ns)/2]
				b.ReportMetric(median[name], name+"-ns")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median["pool"]/min(median["openmp"], median["tbb"]), "x-best-peer")
			b.ReportMetric(median["channel"]/median["pool"], "x-vs-channel")
		})
	}
}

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
