//go:build linux && cgo

// Package local multiplexes any number of thread-local keys over one pthread
// key. It is internal to ortrace; package thread is its public face.
package local

import (
	"errors"
	"sync"

	"github.com/ortrace/ortrace/runtime/internal/marker"
	"github.com/ortrace/ortrace/runtime/internal/native"
)

// Package thread documents these errors.
var (
	ErrGoroutine = errors.New("thread: keys need a native thread, and this goroutine runs on Go's own")
	ErrDetached  = errors.New("thread: the exiting thread has already destroyed this key's value")
	ErrClosed    = errors.New("thread: key is closed")
)

var (
	// mu is taken before any record's lock, and is never held in a destructor.
	mu       sync.Mutex
	finished = sync.NewCond(&mu) // a destructor has returned, or has begun to wait
	records  = map[*record]struct{}{}
)

// A record holds one thread's values.
type record struct {
	id uint64

	// Written by the record's thread, under the package's mu.
	running *Key // whose destructor the exiting thread is in
	waiting bool // the thread is in Key.Close

	// Used by the record's thread alone.
	dying any           // the argument of the running destructor
	spent map[*Key]bool // keys whose destructor has been called

	mu     sync.Mutex
	values map[*Key]any
}

// Attach gives the calling thread a record, if it has none.
func Attach() error {
	_, err := current()
	return err
}

func current() (*record, error) {
	attached, detached := native.Attached()
	switch {
	case attached != nil:
		return attached.(*record), nil
	case detached:
		return nil, ErrDetached
	case !native.Foreign():
		return nil, ErrGoroutine
	}
	r := &record{id: marker.NewID(), values: map[*Key]any{}}
	if err := native.Attach(r); err != nil {
		return nil, err
	}
	mu.Lock()
	records[r] = struct{}{}
	mu.Unlock()
	marker.ThreadAttach.Fire(r.id, 0, 0)
	return r, nil
}

// Detach runs the thread's destructors.
func (r *record) Detach() {
	r.spent = map[*Key]bool{}
	for r.advance() {
		r.spent[r.running] = true
		r.running.destroy(r.dying)
	}
	marker.ThreadDetach.Fire(r.id, 0, 0)
}

// advance ends the running destructor's turn and takes out the value of the
// newest key. It looks afresh each time, because destructors may set values.
func (r *record) advance() bool {
	mu.Lock()
	defer mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	finished.Broadcast()

	var newest *Key
	for k := range r.values {
		if newest == nil || k.id > newest.id {
			newest = k
		}
	}
	r.running, r.dying = newest, r.values[newest]
	if newest == nil {
		delete(records, r)
		return false
	}
	delete(r.values, newest)
	return true
}

// Count returns the numbers of attached threads and of open keys.
func Count() (threads, open int) {
	for range keys.Range {
		open++
	}
	mu.Lock()
	defer mu.Unlock()
	return len(records), open
}
