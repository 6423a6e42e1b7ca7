//go:build linux && cgo

package thread_test

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ortrace/ortrace/runtime/thread"
	"github.com/ortrace/ortrace/runtime/thread/testdata/foreign"
)

func TestDestructorsRunNewestFirstAndMayUseOtherKeys(t *testing.T) {
	var (
		order                        []string
		oldest, middle, unset, newer *thread.Key[string]
	)
	note := func(v string) { order = append(order, v) }
	oldest = thread.NewKey(note)
	middle = thread.NewKey(func(v string) {
		note(v)
		own, _, _ := middle.Get()
		older, _, _ := oldest.Get()
		if own != "middle" || older != "oldest" {
			t.Errorf("the destructor read %q and %q", own, older)
		}
		_, _, err := newer.Get()
		is(t, err, thread.ErrDetached)
		is(t, newer.Set("again"), thread.ErrDetached)
		is(t, middle.Set("again"), thread.ErrDetached)
		is(t, unset.Set("late"), nil)
	})
	unset, newer = thread.NewKey(note), thread.NewKey(note)
	run(t, func() {
		is(t, middle.Set("middle"), nil)
		is(t, newer.Set("replaced"), nil)
		is(t, newer.Set("newer"), nil)
		is(t, oldest.Set("oldest"), nil)
	})
	for _, k := range []*thread.Key[string]{oldest, middle, unset, newer} {
		is(t, k.Close(), nil)
	}
	if want := []string{"newer", "middle", "late", "oldest"}; !slices.Equal(order, want) {
		t.Errorf("destroyed %q, want %q", order, want)
	}
}

func TestForeignThreadAttachesAndDetaches(t *testing.T) {
	var set, destroyed int
	key := thread.NewKey(func(error) { destroyed = unix.Gettid() })
	defer key.Close()
	var deep func(int)
	deep = func(frames int) {
		if frames > 0 {
			deep(frames - 1)
			return
		}
		if _, ok, err := key.Get(); ok || err != nil {
			t.Errorf("a new thread's Get = %v, %v", ok, err)
		}
		is(t, key.Set(nil), nil)
		set = unix.Gettid()
	}
	foreign.Run(func() { deep(500) })
	if set == 0 || destroyed != set {
		t.Errorf("set on thread %d, destroyed on %d", set, destroyed)
	}
}

func TestGoThreadsAreRefused(t *testing.T) {
	key := thread.NewKey[int](nil)
	defer key.Close()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	is(t, key.Set(1), thread.ErrGoroutine)
}

func TestCloseDestroysTheValuesOfLiveThreads(t *testing.T) {
	destroyed := 0
	key := thread.NewKey(func(v int) { destroyed += v })
	set, closed := make(chan error), make(chan struct{})
	th := start(t, thread.Options{}, func() {
		set <- key.Set(1)
		<-closed
		is(t, key.Set(10), thread.ErrClosed)
	})
	is(t, <-set, nil)
	is(t, key.Close(), nil)
	atClose := destroyed
	close(closed)
	is(t, th.Join(), nil)
	is(t, key.Close(), thread.ErrClosed)
	if atClose != 1 || destroyed != 1 {
		t.Errorf("destroyed %d by Close and %d in all, want 1 and 1", atClose, destroyed)
	}
}

func TestCloseWaitsForARunningDestructor(t *testing.T) {
	var finished atomic.Bool
	begun, closing := make(chan struct{}), make(chan struct{})
	key := thread.NewKey(func(exiting bool) {
		if !exiting {
			close(closing)
			return
		}
		close(begun)
		<-closing
		// A round trip through another thread lets a Close that does not wait get ahead.
		run(t, func() {})
		finished.Store(true)
	})
	exiting := start(t, thread.Options{}, func() { is(t, key.Set(true), nil) })
	<-begun
	run(t, func() {
		is(t, key.Set(false), nil)
		is(t, key.Close(), nil)
		if !finished.Load() {
			t.Error("Close returned while a destructor was running")
		}
	})
	is(t, exiting.Join(), nil)
}

func TestDestructorsMayCloseEachOthersKeys(t *testing.T) {
	var (
		keys    [2]*thread.Key[int]
		threads [2]*thread.Thread
		both    sync.WaitGroup
	)
	both.Add(2)
	for i := range keys {
		keys[i] = thread.NewKey(func(other int) {
			both.Done()
			both.Wait()
			is(t, keys[other].Close(), nil)
		})
	}
	for i := range threads {
		threads[i] = start(t, thread.Options{}, func() { is(t, keys[i].Set(1-i), nil) })
	}
	for _, th := range threads {
		is(t, th.Join(), nil)
	}
}
