package ptrace

import (
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"golang.org/x/sys/unix"
)

func TestRingsAskToBeReadBeforeTheyOverflow(t *testing.T) {
	p, err := openPerf()
	if err != nil {
		fixture.Missing(t, err.Error())
	}
	defer p.close()
	runtime.LockOSThread() // The thread ends with the test, and its events with it.
	var allowed, one unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed)
	ring := p.rings[slices.IndexFunc(p.rings, func(r *ring) bool { return allowed.IsSet(r.cpu) })]
	one.Set(ring.cpu)
	if err := errors.Join(unix.SchedSetaffinity(0, &one), p.follow([]int{unix.Gettid()})); err != nil {
		t.Fatal(err)
	}
	// The thread waits for each signal at the middle of a ring, so that no delay can cost a record.
	half := uint64(len(ring.data) / 2)
	var latest int64
	for round := range uint64(3) {
		for atomic.LoadUint64(&ring.header.Data_head) <= (round+1)*half+64 {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 10_000}, nil)
		}
		select {
		case <-p.filling:
		case <-time.After(time.Minute):
			t.Fatalf("round %d: no ring asked to be read", round)
		}
		seen := 0
		p.read(clock(), func(r *record) {
			if r.kind == unix.PERF_RECORD_LOST || r.time < latest {
				t.Fatalf("round %d: %+v came after the time %d", round, r, latest)
			}
			latest = r.time
			seen++
		})
		if seen == 0 {
			t.Errorf("round %d: no records", round)
		}
	}
}
