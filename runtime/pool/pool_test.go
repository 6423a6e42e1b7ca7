//go:build linux && cgo

package pool_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ortrace/ortrace/runtime/pool"
	"github.com/ortrace/ortrace/runtime/thread"
)

func is(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("error = %v, want %v", got, want)
	}
}

func submit(ctx context.Context, p *pool.Pool, fn func() error) *pool.Future[int] {
	return pool.Submit(ctx, p, func(context.Context) (int, error) { return 0, fn() })
}

func wait(f *pool.Future[int]) error {
	_, err := f.Wait()
	return err
}

// occupy has each worker call fn and then block until release is called.
func occupy(t *testing.T, p *pool.Pool, fn func()) (release func()) {
	var all sync.WaitGroup
	gate := make(chan struct{})
	all.Add(p.Workers())
	for range p.Workers() {
		submit(t.Context(), p, func() error { fn(); all.Done(); <-gate; return nil })
	}
	all.Wait()
	return func() { close(gate) }
}

func TestWorkersAreNamed(t *testing.T) {
	p := start(t, pool.Options{Name: "a-rather-long-name", Workers: 2})
	names := make(chan string, 2)
	occupy(t, p, func() {
		name, _ := os.ReadFile("/proc/thread-self/comm")
		names <- string(name)
	})()
	got := []string{<-names, <-names}
	slices.Sort(got)
	if want := []string{"a-rather-long-0\n", "a-rather-long-1\n"}; !slices.Equal(got, want) {
		t.Errorf("names = %q, want %q", got, want)
	}
}

func TestCloseDrainsInOrderAndJoins(t *testing.T) {
	var order []int
	key := thread.NewKey(func(v int) { order = append(order, v) })
	defer key.Close()
	p := start(t, pool.Options{Workers: 1})
	release := occupy(t, p, func() { is(t, key.Set(4), nil) })
	for i := range 3 {
		submit(t.Context(), p, func() error { order = append(order, i); return nil })
	}
	submit(t.Context(), p, func() error {
		submit(t.Context(), p, func() error {
			return p.ParallelFor(t.Context(), 1, 0, func(int, int) error { order = append(order, 3); return nil })
		})
		return nil
	})
	go func() {
		for p.ParallelFor(t.Context(), 0, 0, nil) == nil {
			time.Sleep(time.Millisecond)
		}
		release()
	}()
	is(t, p.Close(), nil)
	if want := []int{0, 1, 2, 3, 4}; !slices.Equal(order, want) {
		t.Errorf("order = %v, want %v", order, want)
	}
	is(t, p.Close(), pool.ErrClosed)
	is(t, wait(submit(t.Context(), p, nil)), pool.ErrClosed)
}

func TestCloseOnOwnWorker(t *testing.T) {
	p := start(t, pool.Options{Workers: 2})
	is(t, wait(submit(t.Context(), p, p.Close)), nil)
	<-p.Done()
}

func TestAnotherWorkerRunsATasksTask(t *testing.T) {
	p := start(t, pool.Options{Workers: 2})
	is(t, wait(submit(t.Context(), p, func() error {
		<-submit(t.Context(), p, func() error { return nil }).Done()
		return nil
	})), nil)
}

func TestNestedWaitsDoNotDeadlock(t *testing.T) {
	for _, workers := range []int{1, 3} {
		p := start(t, pool.Options{Workers: workers})
		var fib func(int) *pool.Future[int]
		fib = func(n int) *pool.Future[int] {
			return pool.Submit(t.Context(), p, func(context.Context) (int, error) {
				if n < 2 {
					return n, nil
				}
				a, b := fib(n-1), fib(n-2)
				x, errX := a.Wait()
				y, errY := b.Wait()
				return x + y, errors.Join(errX, errY)
			})
		}
		if got, err := fib(15).Wait(); got != 610 || err != nil {
			t.Errorf("%d workers: fib(15) = %d, %v", workers, got, err)
		}
	}
}

func TestPoolsThatWaitForEachOtherFinish(t *testing.T) {
	pools := []*pool.Pool{start(t, pool.Options{Workers: 1}), start(t, pool.Options{Workers: 1})}
	var bounce func(n int) *pool.Future[int]
	bounce = func(n int) *pool.Future[int] {
		return submit(t.Context(), pools[n%2], func() error {
			if n == 0 {
				return io.EOF
			}
			return wait(bounce(n - 1))
		})
	}
	for _, f := range []*pool.Future[int]{bounce(10), bounce(11)} {
		is(t, wait(f), io.EOF)
	}
}

func TestACircleOfWaitsIsRefused(t *testing.T) {
	var tasks [2]*pool.Future[int]
	submitted := make(chan struct{})
	for i := range tasks {
		p := start(t, pool.Options{Workers: 1})
		tasks[i] = submit(t.Context(), p, func() error { <-submitted; return wait(tasks[1-i]) })
	}
	close(submitted)
	is(t, wait(tasks[0]), pool.ErrDeadlock)
	is(t, wait(tasks[1]), pool.ErrDeadlock)
}

func TestCancelledTaskNeverRuns(t *testing.T) {
	p := start(t, pool.Options{Workers: 1})
	defer occupy(t, p, func() {})()
	ctx, cancel := context.WithCancel(t.Context())
	never := func() error { t.Error("the task ran"); return nil }
	queued := submit(ctx, p, never)
	cancel()
	is(t, wait(queued), context.Canceled)
	is(t, wait(submit(ctx, p, never)), context.Canceled)
}

func TestPanicBecomesAnError(t *testing.T) {
	p := start(t, pool.Options{Workers: 1})
	for _, err := range []error{
		wait(submit(t.Context(), p, func() error { panic("boom") })),
		p.ParallelFor(t.Context(), 100, 1, func(int, int) error { panic("boom") }),
	} {
		if e, ok := errors.AsType[*thread.PanicError](err); !ok || e.Value != "boom" {
			t.Errorf("error = %v, want the panic", err)
		}
	}
	is(t, wait(submit(t.Context(), p, func() error { return io.EOF })), io.EOF)
}

func TestFailedConstructionJoinsItsWorkers(t *testing.T) {
	var spawned, joined atomic.Int32
	_, err := pool.New(pool.Options{Workers: 4, Thread: thread.Options{Spawn: func(run func()) (func(), error) {
		if spawned.Add(1) == 3 {
			return nil, io.EOF
		}
		var wg sync.WaitGroup
		wg.Go(run)
		return func() { wg.Wait(); joined.Add(1) }, nil
	}}})
	is(t, err, io.EOF)
	if joined.Load() != 2 {
		t.Errorf("joined %d workers, want 2", joined.Load())
	}
	for _, workers := range []int{-1, 1 << 30} {
		_, err = pool.New(pool.Options{Workers: workers})
		is(t, err, thread.ErrInvalid)
	}
}

// An idle worker must reach a state in which the kernel does not run it at all.
func TestIdleWorkersSleep(t *testing.T) {
	p := start(t, pool.Options{Workers: 3})
	tids := make(chan int, 3)
	occupy(t, p, func() { tids <- unix.Gettid() })()
	for range 3 {
		path := fmt.Sprintf("/proc/self/task/%d/status", <-tids)
		// The state and the counts of context switches.
		sample := func() (s string) {
			status, err := os.ReadFile(path)
			is(t, err, nil)
			for line := range strings.Lines(string(status)) {
				if strings.HasPrefix(line, "State:") || strings.Contains(line, "ctxt_switches") {
					s += line
				}
			}
			return s
		}
		for tries := 0; ; tries++ {
			before := sample()
			time.Sleep(50 * time.Millisecond)
			if strings.Contains(before, "sleeping") && sample() == before {
				break
			} else if tries == 600 {
				t.Fatalf("the worker never slept:\n%s", before)
			}
		}
	}
}

// Without spinning, each task races with its worker's parking.
func TestNoWakeUpIsLost(t *testing.T) {
	p := start(t, pool.Options{Workers: 2, Spin: -1})
	for range 2000 {
		is(t, wait(submit(t.Context(), p, func() error { return nil })), nil)
	}
}
