//go:build linux && cgo

// Package thread gives Go programs what native libraries expect of a thread:
// a real, joinable pthread with a name, a stack size and an affinity, and
// thread-local keys whose destructors run when it exits.
//
// It needs Linux and cgo.
package thread

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ortrace/ortrace/runtime/internal/local"
	"github.com/ortrace/ortrace/runtime/internal/native"
)

var (
	// ErrInvalid is wrapped by every error about a bad option or argument,
	// here and in packages pool and env.
	ErrInvalid = errors.New("invalid argument")
	// ErrJoined is returned by every Join but the first.
	ErrJoined = errors.New("thread: already joined")
	// ErrSelfJoin is returned to a thread that tries to join itself.
	ErrSelfJoin = errors.New("thread: a thread cannot join itself")
)

const (
	maxName  = 15       // the kernel's limit, in bytes
	minStack = 64 << 10 // leaves room for Go's scheduler, which runs on this stack
	maxCPU   = int(unsafe.Sizeof(unix.CPUSet{}))*8 - 1
)

// Options describe a thread. The zero value asks for libc's defaults.
type Options struct {
	// Name is shown by ps, debuggers and traces. Linux keeps 15 bytes of it.
	Name string

	// StackSize is the size in bytes of the stack that C code runs on: zero for
	// libc's default, or at least 64 KiB. Go code has its own growing stack.
	StackSize int

	// CPUs lists the processors that the thread may run on. If it is empty, the
	// thread inherits its creator's.
	CPUs []int

	// Spawn, if set, makes the thread in place of pthread_create, for hosts that
	// insist on making their own. It must either have run called once on
	// another thread and return a function that joins that thread, or fail
	// without calling run. StackSize must then be zero.
	Spawn func(run func()) (join func(), err error)
}

func (o Options) check() error {
	switch {
	case strings.ContainsRune(o.Name, 0):
		return fmt.Errorf("%w: the name contains a NUL byte", ErrInvalid)
	case o.StackSize != 0 && o.Spawn != nil:
		return fmt.Errorf("%w: a stack size cannot be applied to a thread that the host makes", ErrInvalid)
	case o.StackSize != 0 && o.StackSize < minStack:
		return fmt.Errorf("%w: stack size %d is below the minimum of %d", ErrInvalid, o.StackSize, minStack)
	}
	for _, cpu := range o.CPUs {
		if cpu < 0 || cpu > maxCPU {
			return fmt.Errorf("%w: CPU %d is not between 0 and %d", ErrInvalid, cpu, maxCPU)
		}
	}
	return nil
}

// apply runs on the new thread, so that it serves the host's threads too.
func (o Options) apply() error {
	if o.Name != "" {
		var name [maxName + 1]byte
		copy(name[:], strings.ToValidUTF8(o.Name[:min(len(o.Name), maxName)], ""))
		if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&name)), 0); errno != 0 {
			return os.NewSyscallError("prctl", errno)
		}
	}
	if len(o.CPUs) > 0 {
		var set unix.CPUSet
		for _, cpu := range o.CPUs {
			set.Set(cpu)
		}
		if err := unix.SchedSetaffinity(0, &set); err != nil {
			return fmt.Errorf("run on CPUs %v: %w", o.CPUs, err)
		}
	}
	// A host may hand over a goroutine, which does everything but hold keys.
	if err := local.Attach(); !errors.Is(err, local.ErrGoroutine) {
		return err
	}
	return nil
}

// A Thread is an operating system thread that runs one function. It holds its
// stack until it is joined.
type Thread struct {
	tid      int
	pthread  *native.Thread // nil when the host made the thread
	hostJoin func()
	joined   atomic.Bool
	done     chan struct{} // closed when the function has returned
	err      error
}

// Start calls fn on a new thread, and returns once the options are in force
// there. If it fails, fn is not called and no thread is left.
//
// fn must not call [runtime.Goexit] (as testing.T.Fatal does) or pthread_exit:
// Go ends the process when a thread that it did not make leaves that way.
func Start(opts Options, fn func() error) (*Thread, error) {
	t := &Thread{done: make(chan struct{})}
	if err := t.start(opts, fn); err != nil {
		return nil, fmt.Errorf("start thread %q: %w", opts.Name, err)
	}
	return t, nil
}

func (t *Thread) start(opts Options, fn func() error) error {
	if fn == nil {
		return fmt.Errorf("%w: no function to run", ErrInvalid)
	}
	err := opts.check()
	if err != nil {
		return err
	}
	ready := make(chan error, 1)
	run := func() {
		// Go starts threads of its own from any thread that the program has not
		// locked, and they would inherit this one's name and affinity. A goroutine
		// from Spawn stays locked, so that its altered thread ends with it.
		runtime.LockOSThread()
		if native.Foreign() {
			defer runtime.UnlockOSThread()
		}
		defer close(t.done)
		t.tid = unix.Gettid()
		err := opts.apply()
		ready <- err
		if err == nil {
			t.call(fn)
		}
	}
	if opts.Spawn != nil {
		t.hostJoin, err = opts.Spawn(run)
	} else {
		t.pthread, err = native.Spawn(opts.StackSize, run)
	}
	if err != nil {
		return err
	}
	if err := <-ready; err != nil {
		return errors.Join(err, t.join())
	}
	return nil
}

func (t *Thread) call(fn func() error) {
	defer func() {
		if value := recover(); value != nil {
			t.err = &PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	t.err = fn()
}

// ID returns the kernel's id of the thread, as gettid does.
func (t *Thread) ID() int { return t.tid }

// Join waits until the thread has exited and its key destructors have run. It
// returns the function's error, or a [*PanicError] if it panicked. It refuses
// with [ErrSelfJoin] or [ErrJoined].
func (t *Thread) Join() error {
	if t.isSelf() {
		return ErrSelfJoin
	}
	if t.joined.Swap(true) {
		return ErrJoined
	}
	return t.join()
}

func (t *Thread) isSelf() bool {
	self := unix.Gettid() == t.tid
	select {
	case <-t.done:
		// The thread is in its destructors, or is gone and its tid free for reuse.
		return self && t.pthread != nil && !t.joined.Load() && t.pthread.IsSelf()
	default:
		return self
	}
}

func (t *Thread) join() error {
	if t.pthread != nil {
		if err := t.pthread.Join(); err != nil {
			return err
		}
	} else if t.hostJoin != nil {
		t.hostJoin()
	}
	<-t.done
	return t.err
}

// A PanicError reports a panic in a thread's function or in a pool's task.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // the stack at the panic, as [debug.Stack] formats it
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}
