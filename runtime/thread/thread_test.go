//go:build linux && cgo

package thread_test

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ortrace/ortrace/runtime/thread"
)

func start(t *testing.T, opts thread.Options, fn func()) *thread.Thread {
	t.Helper()
	th, err := thread.Start(opts, func() error { fn(); return nil })
	if err != nil {
		t.Fatal(err)
	}
	return th
}

// run calls fn on a new thread and joins it.
func run(t *testing.T, fn func()) {
	t.Helper()
	is(t, start(t, thread.Options{}, fn).Join(), nil)
}

func is(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("error = %v, want %v", got, want)
	}
}

func onGoroutine(run func()) (func(), error) {
	var wg sync.WaitGroup
	wg.Go(run)
	return wg.Wait, nil
}

func TestOptionsAreInForce(t *testing.T) {
	var allowed unix.CPUSet
	is(t, unix.SchedGetaffinity(0, &allowed), nil)
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	for _, opts := range []thread.Options{{StackSize: 64 << 10}, {Spawn: onGoroutine}} {
		// The fifteenth byte is the first half of a letter.
		opts.Name, opts.CPUs = "fourteen-bytesé and more", []int{cpu}
		var (
			name []byte
			set  unix.CPUSet
			tid  int
		)
		th := start(t, opts, func() {
			name, _ = os.ReadFile("/proc/thread-self/comm")
			is(t, unix.SchedGetaffinity(0, &set), nil)
			tid = unix.Gettid()
		})
		is(t, th.Join(), nil)
		if string(name) != "fourteen-bytes\n" || set.Count() != 1 || !set.IsSet(cpu) || tid != th.ID() {
			t.Errorf("name %q, %d CPUs, tid %d; want fourteen-bytes, CPU %d alone, tid %d", name, set.Count(), tid, cpu, th.ID())
		}
	}
}

func TestGoThreadsDoNotInheritTheOptions(t *testing.T) {
	const name = "not-inherited"
	// Each of these goroutines keeps a thread, so Go has to start new ones.
	grow := func(struct{}) {
		var held sync.WaitGroup
		release := make(chan struct{})
		defer close(release)
		for range 20 {
			held.Add(1)
			go func() {
				runtime.LockOSThread()
				if got, _ := os.ReadFile("/proc/thread-self/comm"); string(got) == name+"\n" {
					t.Error("one of Go's threads has inherited the name")
				}
				held.Done()
				<-release
			}()
			held.Wait()
		}
	}
	key := thread.NewKey(grow)
	defer key.Close()
	is(t, start(t, thread.Options{Name: name}, func() {
		grow(struct{}{})
		is(t, key.Set(struct{}{}), nil)
	}).Join(), nil)
}

func TestStartFails(t *testing.T) {
	refuse := func(func()) (func(), error) { return nil, io.EOF }
	for text, c := range map[string]struct {
		opts thread.Options
		want error
	}{
		"NUL":            {thread.Options{Name: "a\x00"}, thread.ErrInvalid},
		"stack size 100": {thread.Options{StackSize: 100}, thread.ErrInvalid},
		"host makes":     {thread.Options{StackSize: 1 << 20, Spawn: refuse}, thread.ErrInvalid},
		"CPU -1":         {thread.Options{CPUs: []int{-1}}, thread.ErrInvalid},
		"CPUs [1023]":    {thread.Options{CPUs: []int{1023}}, unix.EINVAL},
		"EOF":            {thread.Options{Spawn: refuse}, io.EOF},
	} {
		_, err := thread.Start(c.opts, func() error { t.Error("the function ran"); return nil })
		if !errors.Is(err, c.want) || !strings.Contains(err.Error(), text) {
			t.Errorf("error = %v, want %v naming %q", err, c.want, text)
		}
	}
}

func TestJoinReturnsTheResultOnce(t *testing.T) {
	th, err := thread.Start(thread.Options{}, func() error { return io.EOF })
	is(t, err, nil)
	is(t, th.Join(), io.EOF)
	is(t, th.Join(), thread.ErrJoined)
}

func TestPanicBecomesAnError(t *testing.T) {
	err := start(t, thread.Options{}, func() { panic(io.EOF) }).Join()
	is(t, err, io.EOF)
	if p, ok := errors.AsType[*thread.PanicError](err); !ok || !strings.Contains(string(p.Stack), t.Name()) {
		t.Errorf("error = %#v, want a PanicError with the panic's stack", err)
	}
}

func TestSelfJoinIsRefused(t *testing.T) {
	self, results := make(chan *thread.Thread, 1), make(chan error, 2)
	key := thread.NewKey(func(th *thread.Thread) { results <- th.Join() })
	defer key.Close()
	th := start(t, thread.Options{}, func() {
		th := <-self
		results <- th.Join()
		is(t, key.Set(th), nil)
	})
	self <- th
	is(t, <-results, thread.ErrSelfJoin)
	is(t, <-results, thread.ErrSelfJoin)
	is(t, th.Join(), nil)
}
