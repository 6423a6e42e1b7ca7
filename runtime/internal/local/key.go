//go:build linux && cgo

package local

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ortrace/ortrace/runtime/internal/marker"
	"github.com/ortrace/ortrace/runtime/internal/native"
)

// keys maps an id to its *Key until the key's last destructor has returned.
var keys sync.Map

// A Key names one value in each thread.
type Key struct {
	id, owner uint64
	destroy   func(any)
	closed    atomic.Bool
}

// NewKey returns a key that belongs to the object with the given id, or to none for 0.
func NewKey[T any](owner uint64, destroy func(T)) *Key {
	k := &Key{id: marker.NewID(), owner: owner, destroy: func(value any) {
		if destroy != nil {
			typed, _ := value.(T) // fails only for a nil interface, which is T's zero
			destroy(typed)
		}
	}}
	keys.Store(k.id, k)
	return k
}

// Lookup returns the key with an id, or nil once it has been closed.
func Lookup(id uint64) *Key {
	value, _ := keys.Load(id)
	k, _ := value.(*Key)
	return k
}

// ID returns the number that [Lookup] takes.
func (k *Key) ID() uint64 { return k.id }

// Get returns the calling thread's value.
func (k *Key) Get() (value any, ok bool, err error) {
	r, err := current()
	switch {
	case err != nil:
		return nil, false, err
	case r.running == k:
		return r.dying, true, nil
	case r.spent[k]:
		return nil, false, ErrDetached
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if k.closed.Load() {
		return nil, false, ErrClosed
	}
	value, ok = r.values[k]
	return value, ok, nil
}

// Set replaces the calling thread's value.
func (k *Key) Set(value any) error {
	r, err := current()
	if err != nil {
		return err
	}
	if r.spent[k] {
		return ErrDetached
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// Close sets the flag before it takes this lock, so it finds every value let in.
	if k.closed.Load() {
		return ErrClosed
	}
	r.values[k] = value
	return nil
}

// Close destroys the values that threads still hold and waits for the
// destructors that exiting threads have begun.
func (k *Key) Close() error {
	if k.closed.Swap(true) {
		return ErrClosed
	}
	for _, value := range k.collect() {
		k.destroy(value)
	}
	k.awaitDestructors()
	keys.Delete(k.id)
	return nil
}

func (k *Key) collect() (values []any) {
	mu.Lock()
	defer mu.Unlock()
	for r := range records {
		r.mu.Lock()
		if value, ok := r.values[k]; ok {
			values = append(values, value)
			delete(r.values, k)
		}
		r.mu.Unlock()
	}
	return values
}

// awaitDestructors waits until no thread is in k's destructor. A destructor
// that closes a key does not wait for any destructor that is doing the same,
// itself included, or two of them could wait for each other.
func (k *Key) awaitDestructors() {
	attached, _ := native.Attached()
	self, _ := attached.(*record)
	inDestructor := self != nil && self.running != nil

	mu.Lock()
	defer mu.Unlock()
	if inDestructor {
		self.waiting = true
		defer func() { self.waiting = false }()
		finished.Broadcast()
	}
	busy := func() bool {
		for r := range records {
			if r.running == k && (!inDestructor || !r.waiting) {
				return true
			}
		}
		return false
	}
	for busy() {
		finished.Wait()
	}
}

// CloseOwned closes an owner's keys, newest first.
func CloseOwned(owner uint64) {
	var owned []*Key
	for _, value := range keys.Range {
		if k := value.(*Key); k.owner == owner {
			owned = append(owned, k)
		}
	}
	slices.SortFunc(owned, func(a, b *Key) int { return cmp.Compare(b.id, a.id) })
	for _, k := range owned {
		_ = k.Close() // the user may be closing it too
	}
}
