//go:build linux && cgo

// Package thread gives Go programs what native libraries expect of a thread:
// a real, joinable pthread with a name, a stack size and an affinity, and
// thread-local keys whose destructors run when it exits.
//
// It needs Linux and cgo.
package thread

import (
	"fmt"
	"runtime/debug"
	"syscall"

	"github.com/ortrace/ortrace/runtime/internal/core"
)

var (
	// ErrInvalid is wrapped by every error about a bad option or argument,
	// here and in packages pool and env.
	ErrInvalid = core.ErrInvalid
	// ErrJoined is returned by every Join but the first.
	ErrJoined = core.ErrJoined
	// ErrSelfJoin is returned to a thread that tries to join itself, or a thread
	// that is joining it.
	ErrSelfJoin = core.ErrSelfJoin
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

// A Thread is an operating system thread that runs one function. It holds its
// stack until it is joined.
type Thread struct {
	core core.Thread
	tid  int
	err  error
}

// Start calls fn on a new thread, and returns once the options are in force
// there. If it fails, fn is not called and no thread is left.
//
// fn must not call [runtime.Goexit] (as testing.T.Fatal does) or pthread_exit:
// Go ends the process when a thread that it did not make leaves that way.
func Start(opts Options, fn func() error) (*Thread, error) {
	if fn == nil {
		return nil, fmt.Errorf("start thread %q: %w: no function to run", opts.Name, ErrInvalid)
	}
	t := new(Thread)
	tid := make(chan int, 1)
	var err error
	t.core, err = core.Start(core.ThreadOptions(opts), func() {
		tid <- syscall.Gettid()
		t.call(fn)
	})
	if err != nil {
		return nil, err
	}
	t.tid = <-tid
	return t, nil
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
	if err := t.core.Join(); err != nil {
		return err
	}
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
