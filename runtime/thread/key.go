//go:build linux && cgo

package thread

import "github.com/ortrace/ortrace/runtime/internal/core"

var (
	// ErrGoroutine is returned when a plain goroutine uses a key outside a
	// ParallelFor, even under [runtime.LockOSThread]. Go code cannot run when
	// Go's own threads exit.
	ErrGoroutine = core.ErrGoroutine
	// ErrDetached is returned when an exiting thread uses a key whose
	// destructor it has already called, or any key after its last destructor.
	ErrDetached = core.ErrDetached
	// ErrClosed is returned when a key is used after Close.
	ErrClosed = core.ErrKeyClosed
)

// A Key names one value of type T in each thread. All keys share one pthread
// key, so there is no limit on their number.
//
// Keys work on threads from [Start], on pool workers, and on threads made by C
// code that calls into Go. Such a foreign thread attaches when it first uses a
// key and detaches when it exits, never to attach again. A plain goroutine
// that runs chunks of a ParallelFor counts as a thread that exits as the loop
// returns: its values are made, used and destroyed on one thread.
//
// An exiting thread destroys its values after its C++ thread_local objects,
// newest key first, and calls each key's destructor at most once. A destructor
// may get and set any key whose own destructor has not been called, and may
// get its own key, which still yields the value. A panic in a destructor is
// not recovered.
type Key[T any] core.Key

// NewKey returns a key whose values are handed to destroy, which may be nil.
// The key lasts until it is closed.
func NewKey[T any](destroy func(T)) *Key[T] {
	k, _ := core.NewKey(nil, destroy) // a key that could not be made says why at every use
	return (*Key[T])(k)
}

// Get returns the calling thread's value and whether it has set one. It fails
// with [ErrGoroutine], [ErrDetached] or [ErrClosed].
func (k *Key[T]) Get() (value T, ok bool, err error) {
	stored, ok, err := (*core.Key)(k).Get()
	value, _ = stored.(T)
	return value, ok, err
}

// Set sets the calling thread's value. A value that it replaces is not
// destroyed. It fails as Get does, and the value then remains the caller's.
func (k *Key[T]) Set(value T) error { return (*core.Key)(k).Set(value) }

// Close destroys, on the calling thread, the values that live threads still
// hold; they must have stopped using them. It then waits for the destructors
// that exiting threads have begun, so that none runs after it returns. (It does not
// wait for a destructor that called it, or that is waiting for the caller.)
// A second Close returns [ErrClosed].
func (k *Key[T]) Close() error { return (*core.Key)(k).Close() }
