package ptrace

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

const (
	// Without perf, threads are sampled this often.
	tick = 10 * time.Millisecond
	// What is held back is told at least this often.
	flushEvery = 100 * time.Millisecond
	// procBudget bounds the threads that are looked up in /proc at one tick.
	procBudget = 32

	// Once the budget of changes is spent, spans shorter than longSpan are merged into totals.
	longSpan     = int64(time.Millisecond)
	changeBudget = 20000
	// changeRefill is added to the budget at each flush.
	changeRefill = 100
)

// states follows what the scheduler does with each thread.
type states struct {
	loop *tracee.Loop
	sink backend.Sink
	// opened delivers the rings, which take the kernel a while. Without perf, threads are sampled.
	opened  func() (*perf, error)
	perf    *perf
	started bool
	drained int64
	budget  int
	// unsettled lists the threads with something held back, and unsampled those whose turn is to come.
	unsettled []*thread
	unsampled []*tracee.Thread

	quit   chan struct{}
	ticker sync.WaitGroup
}

// schedule is the state of one thread.
type schedule struct {
	state trace.State
	since int64
	// left is when the thread went to sleep, or 0. Whether it blocked or stopped for ortrace shows later.
	left int64
	// slept is the length of its latest sleep since it last stopped, if perf has told.
	slept time.Duration
	// merging reports that the Sink has not been told of the time in spent, which ends at since.
	merging bool
	spent   [4]time.Duration
	listed  bool
}

func (s *states) init(loop *tracee.Loop, sink backend.Sink) {
	s.loop, s.sink, s.budget, s.quit = loop, sink, changeBudget, make(chan struct{})
	s.opened = sync.OnceValues(openPerf)
	go s.opened() //nolint:errcheck // Each later call returns the error.
}

// follow starts on the threads of a process that was launched or joined, which are stopped.
func (s *states) follow(process *tracee.Process) {
	threads := process.Threads()
	tids := make([]int, len(threads))
	for i, t := range threads {
		tids[i] = t.TID
	}
	if s.started {
		s.followMore(process.PID, tids)
		return
	}
	s.started = true
	perf, err := s.opened()
	if err == nil {
		err = perf.follow(tids)
	}
	if err == nil {
		s.perf, s.drained = perf, clock()
		s.sink.Note("thread states come from perf's context-switch records, in which a thread that was woken counts as blocked until it runs", true)
	} else {
		s.sink.Note(fmt.Sprintf("thread states are sampled from /proc every %v, and runnable counts as on-cpu: %v", tick, err), false)
	}
	s.ticker.Go(s.run)
}

func (s *states) followMore(pid int, tids []int) {
	if s.perf == nil {
		return
	}
	if err := s.perf.follow(tids); err != nil {
		at := backend.At{Time: clock(), PID: pid}
		s.sink.Gap(at, trace.GapStates, at.Time, 0, fmt.Sprintf("process %d has no thread states: %v", pid, err))
	}
}

// run wakes as seldom as it can: on a busy machine each time preempts a thread of the program.
func (s *states) run() {
	flush := time.NewTicker(flushEvery)
	defer flush.Stop()
	var sample <-chan time.Time
	var filling <-chan struct{}
	if s.perf != nil {
		filling = s.perf.filling
	} else {
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		sample = ticker.C
	}
	for {
		select {
		case <-s.quit:
			return
		case <-flush.C:
			s.loop.Do(s.settle)
		case <-sample:
			s.loop.Do(s.sampleSome)
		case <-filling:
			s.loop.Do(func() { s.drain(clock()) })
		}
	}
}

func (s *states) close() {
	if s.quit == nil {
		return
	}
	close(s.quit)
	s.ticker.Wait()
	s.quit = nil
	if perf, err := s.opened(); err == nil {
		perf.close()
	}
}

func (s *states) thread(tid int) *thread {
	if held := s.loop.Thread(tid); held != nil {
		if t, ok := held.Data.(*thread); ok && !t.ended {
			return t
		}
	}
	return nil
}

// drain applies what perf has recorded until now.
func (s *states) drain(now int64) {
	if s.perf == nil {
		return
	}
	var first int64
	s.perf.read(now, func(r *record) {
		first = cmp.Or(first, r.time)
		s.apply(r)
	})
	s.drained = cmp.Or(first, s.drained)
}

func (s *states) apply(r *record) {
	if r.kind == unix.PERF_RECORD_LOST {
		s.sink.Gap(backend.At{Time: r.time}, trace.GapStates, min(s.drained, r.time), 0, fmt.Sprintf("%d context switches came too fast to be recorded", r.lost))
		return
	}
	t := s.thread(r.tid)
	switch {
	case t == nil:
	case r.kind == unix.PERF_RECORD_COMM && r.misc&unix.PERF_RECORD_MISC_COMM_EXEC == 0:
		// Another thread may have named this one, whose own events must stay in order.
		at := max(r.time, t.since)
		if t.left != 0 {
			at = t.left
		}
		s.tell(t, at)
		s.sink.ThreadName(t.at(at), r.name)
	case r.kind != unix.PERF_RECORD_SWITCH || t.state == trace.Stopped || r.time < t.since:
	case r.misc&unix.PERF_RECORD_MISC_SWITCH_OUT == 0:
		s.block(t, 0)
		s.change(t, r.time, trace.OnCPU, 0)
	case r.misc&unix.PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0:
		s.change(t, r.time, trace.Runnable, 0)
	default:
		t.left = r.time
		s.list(t)
	}
}

func (s *states) list(t *thread) {
	if !t.listed {
		t.listed = true
		s.unsettled = append(s.unsettled, t)
	}
}

// block concludes that a thread which left its processor is blocked.
func (s *states) block(t *thread, futex uint64) {
	if t.left != 0 {
		s.change(t, t.left, trace.Blocked, futex)
	}
}

func (s *states) change(t *thread, now int64, state trace.State, futex uint64) {
	t.left = 0
	if state == t.state || t.ended {
		return
	}
	now = max(now, t.since)
	switch {
	case t.state == trace.Stopped:
		t.slept = 0
	case t.state == trace.Blocked && s.perf != nil:
		t.slept = time.Duration(now - t.since)
	}
	if now-t.since < longSpan && futex == 0 && (t.merging || s.budget == 0) {
		t.spent[t.state] += time.Duration(now - t.since)
		t.merging = true
		s.list(t)
	} else {
		s.tell(t, t.since)
		s.budget = max(s.budget-1, 0)
		s.sink.State(t.at(now), state, futex)
	}
	t.state, t.since = state, now
}

// tell ends a merge, so that another event of the thread can follow at now.
func (s *states) tell(t *thread, now int64) {
	if t.merging {
		t.spent[t.state] += time.Duration(now - t.since)
		s.sink.Totals(t.at(now), t.spent, t.state)
		t.merging, t.spent, t.since = false, [4]time.Duration{}, now
	}
}

// flush brings the Sink up to date on a thread.
func (s *states) flush(t *thread, now int64) {
	s.block(t, 0)
	if now-t.since >= longSpan {
		now = t.since
	}
	s.tell(t, max(now, t.since))
}

// stop notes that a thread has stopped for ortrace, as it last left its processor.
func (s *states) stop(t *thread, now int64) {
	s.drain(now)
	s.change(t, cmp.Or(t.left, now), trace.Stopped, 0)
	s.flush(t, now)
	t.Slept = max(t.Slept, t.slept)
}

// hold is stop for a thread in a capture. Perf is not read, so that the thread
// goes straight from the state that it was found in to being stopped.
func (s *states) hold(t *thread, now int64) {
	if t.Stopped() {
		s.block(t, 0)
		s.change(t, now, trace.Stopped, 0)
	}
	s.flush(t, now)
}

func (s *states) resume(t *thread) {
	if t.state != trace.Stopped {
		return
	}
	state := trace.Runnable
	if s.perf == nil {
		state = trace.OnCPU
	}
	s.change(t, clock(), state, 0)
}

// settle tells what has been held back for long enough.
func (s *states) settle() {
	now, lookups := clock(), procBudget
	s.drain(now)
	s.budget = min(s.budget+changeRefill, changeBudget)
	s.unsettled = slices.DeleteFunc(s.unsettled, func(t *thread) bool {
		switch {
		case s.thread(t.TID) != t:
		case t.left != 0 && now-t.left < int64(tick):
			s.tell(t, t.since)
			return false
		default:
			if lookups > 0 && t.left != 0 {
				lookups--
				s.block(t, t.Futex())
			}
			s.block(t, 0)
			s.tell(t, t.since)
		}
		t.listed = false
		return true
	})
}

// sampleSome looks at the next few threads, so that a process with thousands is slowed no more than another.
func (s *states) sampleSome() {
	if len(s.unsampled) == 0 {
		for _, p := range s.loop.Processes() {
			s.unsampled = append(s.unsampled, p.Threads()...)
		}
	}
	n := min(len(s.unsampled), procBudget)
	for _, held := range s.unsampled[:n] {
		if t := s.thread(held.TID); t != nil && !t.Stopped() {
			if state, name, ok := sample(t.Process.PID, t.TID); ok {
				now := clock()
				s.change(t, now, state, 0)
				s.flush(t, now)
				s.sink.ThreadName(t.at(now), name)
			}
		}
	}
	s.unsampled = s.unsampled[n:]
}

// name reports the name of a stopped thread where perf does not.
func (s *states) name(t *thread, now int64) {
	if s.perf == nil && !t.ended {
		if _, name, ok := sample(t.Process.PID, t.TID); ok {
			s.flush(t, now)
			s.sink.ThreadName(t.at(now), name)
		}
	}
}
