package backend

import (
	"maps"
	"slices"
	"sync"
)

// Roster lists the processes that a back end follows. It is safe for concurrent use.
type Roster struct {
	mu    sync.Mutex
	live  map[int]bool
	ended chan struct{}
}

// NewRoster returns an empty roster.
func NewRoster() *Roster { return &Roster{live: map[int]bool{}, ended: make(chan struct{}, 1)} }

// Add lists a process. A child is listed before its parent's end is known, so an empty roster stays empty.
func (r *Roster) Add(pid int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.live[pid] = true
}

// Remove strikes off a process that has ended or was let go.
func (r *Roster) Remove(pid int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.live, pid)
	select {
	case r.ended <- struct{}{}:
	default:
	}
}

// Ended receives once after any number of calls to Remove.
func (r *Roster) Ended() <-chan struct{} { return r.ended }

// Has reports whether a process is listed.
func (r *Roster) Has(pid int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.live[pid]
}

// Empty reports whether no process is listed.
func (r *Roster) Empty() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.live) == 0
}

// PIDs returns the processes in the order of their ids.
func (r *Roster) PIDs() []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.live))
}
