package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// settled is how long a wait without an owner must have lasted to be taken for a hang.
const settled = 250 * time.Millisecond

// hang is a chain of waits, with the teardown that its first thread is in.
type hang struct {
	chain
	stopping
}

// teardownDeadlock: a thread waits for something that will never happen. A cycle of waits, or a lock whose owner is gone,
// is that in any phase. Any other wait may be mere idleness, so it counts only if it holds up a teardown and nothing is
// left to end it. A teardown that may yet finish gets a note.
func teardownDeadlock(p *process) []*draft {
	if p.end == nil || p.victim != nil || p.end.Reason == trace.CaptureExit || p.exited() {
		return nil
	}
	hangs := p.hangs()
	for _, h := range hangs {
		if h.ending == abandoned || h.ending == cycle && !p.usedAsSemaphore(h) {
			return []*draft{deadlock(p, h)}
		}
	}
	const maxWeighed = 32
	hangs = slices.DeleteFunc(hangs, func(h hang) bool { return h.sign == noSign && !p.awaitsParentThread(h) })
	hangs = hangs[:min(len(hangs), maxWeighed)]
	if i := slices.IndexFunc(hangs, p.hopeless); i >= 0 {
		return []*draft{deadlock(p, hangs[i])}
	}
	if d := parkedJavaThreads(p); d != nil {
		return []*draft{d}
	}
	if len(hangs) > 0 && hangs[0].sign > inDestructor && p.end.Reason == trace.CaptureTimeout {
		return []*draft{stillTearing(p, hangs[0])}
	}
	return nil
}

// hangs returns the chain of each thread, starting with those that a reader wonders about: the furthest into teardown.
func (p *process) hangs() []hang {
	// A pool may have thousands of idle threads. A few with each stack stand for the rest.
	const maxAlike = 4
	alike := map[*trace.Stack]int{}
	var hangs []hang
	for _, c := range p.captured() {
		alike[c.Stack]++
		h := hang{chain: p.follow(withoutLeakCheck(c))}
		if alike[c.Stack] <= maxAlike || c.Phase >= timeline.TLSDestructors {
			h.stopping = p.stoppingOf(c)
		}
		hangs = append(hangs, h)
	}
	slices.SortStableFunc(hangs, func(a, b hang) int {
		return cmp.Or(
			compareLeakChecks(a.head(), b.head()),
			cmp.Compare(b.sign, a.sign),
			cmp.Compare(b.head().Phase, a.head().Phase),
			cmp.Compare(a.head().Thread.Number, b.head().Thread.Number),
		)
	})
	return hangs
}

// usedAsSemaphore reports a thread that has locked a mutex twice, outside teardown, while another that knows the mutex
// goes on. POSIX does not allow that other to unlock it, but libc does, and some programs wait for an event that way.
func (p *process) usedAsSemaphore(h hang) bool {
	last := h.last()
	if h.sign != noSign || last.Wait.Kind != trace.WaitMutex || last.Owner != last.Thread {
		return false
	}
	knowsMutex := func(u *trace.Use) bool { return u.Data.Addr == last.Wait.On.Addr }
	return slices.ContainsFunc(p.captured(), func(c *timeline.ThreadCapture) bool {
		return slices.ContainsFunc(evidenceOf[*trace.Use](p, c.Thread), knowsMutex) && p.lively(c, h)
	})
}

// awaitsParentThread reports a wait in a forked child that may be for a thread which the fork left behind.
// A child that is idle waits for input, or on a semaphore that a signal handler can post.
func (p *process) awaitsParentThread(h hang) bool {
	kind := h.last().Wait.Kind
	return len(p.Lost) > 0 && h.ending == unanswered && kind != trace.WaitSyscall && kind != trace.WaitSemaphore
}

// hopeless reports that nothing is likely to end the wait, or the loop, at the end of a chain.
func (p *process) hopeless(h hang) bool {
	last := h.last()
	switch {
	case h.sign == afterSignal && p.Stop.Number != sigTERM && !p.testsFlag(last):
		return false // A thread with no way out was never meant to end at SIGINT.
	case h.ending == moving:
		return p.pollsInVain(h) || p.starvedOfGIL(h) || p.idlesInLibrary(h)
	case !p.stalled(h):
		return false
	case last.Wait.Kind == trace.WaitSyscall:
		return p.starvedOfInput(h)
	case destroysCondition(last) && len(p.waitersOn(last)) > 0:
		return true
	}
	sharedWithPeer := len(evidenceOf[*trace.Source](p, last.Thread)) > 0
	return !sharedWithPeer && !p.helpAtHand(h) && (h.sign != afterSignal || !p.hasChildren)
}

// still reports a thread that has not run for a while. A snapshot has no past to judge by, and is taken of what seems stuck.
func (p *process) still(c *timeline.ThreadCapture) bool {
	unseen := p.gap(func(g *trace.Gap) bool { return g.Kind == trace.GapLate && g.Time > c.Time-settled })
	return unseen || c.Time-p.waitingSince(c) >= settled
}

// stalled reports a chain that has been still for long, and for far longer than it was between its earlier steps.
func (p *process) stalled(h hang) bool {
	last := h.last()
	if slices.ContainsFunc(h.threads, func(c *timeline.ThreadCapture) bool { return !p.still(c) }) {
		return false
	}
	if h.sign == afterSignal && last.Time-h.since < settled {
		return false
	}
	began := p.waitingSince(last)
	for _, s := range slices.Backward(last.Thread.States) {
		if s.Start < h.since {
			break
		}
		if s.End <= began && s.State == trace.Blocked && 3*(s.End-s.Start) > last.Time-began {
			return false
		}
	}
	return true
}

// meant reports a teardown that is seen to want its threads to end.
func (p *process) meant(h hang) bool {
	return h.sign > inDestructor || len(p.cues(h.head(), trace.CueWritten))+len(p.cues(h.head(), trace.CueSignalled)) > 0
}

// starvedOfInput judges a chain that ends in a system call such as read or poll, by who could end that.
func (p *process) starvedOfInput(h hang) bool {
	last, alone := h.last(), len(h.threads) == 1
	sources := evidenceOf[*trace.Source](p, last.Thread)
	// A child can answer through a pipe that it has inherited, and its end raises a signal.
	if p.hasChildren && (alone || h.sign == afterSignal) {
		return false
	}
	switch p.feeder(last) {
	case trace.FedBySelf:
		return !alone && h.sign == inTeardown || !p.helpAtHand(h)
	case trace.FedByStranger:
		if alone {
			return h.sign == afterSignal && !p.helpAtHand(h)
		}
		return p.meant(h)
	}
	// A peer may be slow to answer what teardown has sent it. But a reader that
	// has sat on a connection since before teardown is waiting for nothing in particular.
	onlyConnections := len(sources) > 0 && !slices.ContainsFunc(sources, func(s *trace.Source) bool {
		return s.Feeder == trace.FedByPeer && s.Name != "connection"
	})
	return onlyConnections && !alone && h.sign != afterSignal && p.meant(h) && !p.wokeSince(last, h.since)
}

// feeder returns who is likeliest to end a thread's system call. Any but a wait for input is a peer's to end.
func (p *process) feeder(c *timeline.ThreadCapture) trace.Feeder {
	sources := evidenceOf[*trace.Source](p, c.Thread)
	if len(sources) == 0 && !awaitsInput(c.Wait.Syscall) {
		return trace.FedByPeer
	}
	if len(sources) == 0 {
		return trace.FedByStranger
	}
	return slices.MinFunc(sources, func(a, b *trace.Source) int { return cmp.Compare(a.Feeder, b.Feeder) }).Feeder
}

var awaitsInput = oneOf(
	"read", "readv", "recvfrom", "recvmsg", "accept", "accept4",
	"poll", "ppoll", "select", "pselect6", "epoll_wait", "epoll_pwait", "epoll_pwait2",
)

// helpAtHand reports another thread that is still doing something, and that may be the one to end a chain's last wait.
func (p *process) helpAtHand(h hang) bool {
	last := h.last()
	// Code that refers to a variable can be found. A lock or a condition on the heap is found only in
	// a thread's hands, which is enough to go by where teardown should have woken the thread itself.
	// A bare futex, as a channel parks on, is far from whatever its senders hold.
	traceable := last.Wait.On.Variable != nil || len(h.threads) > 1 && p.meant(h) && last.Wait.Kind != trace.WaitFutex
	// A wait from before a stop signal is the program's ordinary life, and any thread at work may be the one that is stopping it.
	if h.sign == noSign || h.sign == afterSignal && !p.joinedSince(h.head(), h.since) {
		traceable = false
	}
	return slices.ContainsFunc(p.captured(), func(c *timeline.ThreadCapture) bool {
		return !slices.Contains(h.threads, c) && p.lively(c, h) && (!traceable || p.mayAnswer(c.Thread, last))
	})
}

// lively reports a thread that runs, or will run again, whatever becomes of a hang.
func (p *process) lively(c *timeline.ThreadCapture, h hang) bool {
	other := p.follow(c)
	last := other.last()
	switch {
	case other.ending == moving:
		return true
	case other.ending != unanswered || last == h.last():
		return false
	case !p.still(last):
		return true
	case last.Wait.Kind != trace.WaitSyscall:
		return false
	}
	// Python waits for its other threads at the start of its finalisation, which is how many a server spends its life.
	serving := h.head().Phase == timeline.InterpreterShutdown || !p.meant(h)
	feeder := p.feeder(last)
	return feeder == trace.FedByPeer || feeder == trace.FedByStranger && serving
}

// mayAnswer reports a thread whose code refers to what another waits on or polls, or whose id is in the object that the other destroys.
func (p *process) mayAnswer(t *timeline.Thread, waiter *timeline.ThreadCapture) bool {
	on, polls := waiter.Wait.On, evidenceOf[*trace.Poll](p, waiter.Thread)
	for _, u := range evidenceOf[*trace.Use](p, t) {
		// A pointer to an object on the heap is a little below its fields.
		holdsObject := u.Data.Variable == nil && on.Addr-u.Data.Addr < blockSize
		knowsFlag := slices.ContainsFunc(polls, func(poll *trace.Poll) bool { return sameObject(u.Data, poll.Data) })
		if sameObject(u.Data, on) || holdsObject || knowsFlag {
			return true
		}
	}
	return slices.ContainsFunc(evidenceOf[*trace.Holder](p, waiter.Thread), func(h *trace.Holder) bool { return h.Target == t.TID })
}

// pollsInVain reports that the last thread of a chain keeps going round a loop that only another thread can end, and that none will.
func (p *process) pollsInVain(h hang) bool {
	head, last := h.head(), h.last()
	polls := evidenceOf[*trace.Poll](p, last.Thread)
	if len(polls) == 0 || !p.meant(h) && !p.testsFlag(last) {
		return false
	}
	times := last.Thread.Times(h.since, last.Time)
	busy := times[trace.OnCPU]+times[trace.Runnable] > times[trace.Blocked]
	spins := busy && (last.Wait.Kind == trace.WaitNone || last.Wait.Syscall == "sched_yield")
	if last.Time-h.since < settled || !keepsWaking(last, h.since) && !spins {
		return false
	}
	return !slices.ContainsFunc(p.captured(), func(c *timeline.ThreadCapture) bool {
		if slices.Contains(h.threads, c) || !p.lively(c, h) {
			return false
		}
		// Where the word is no variable, any thread may know it. One that a joined thread watches is the joiner's to set.
		if head == last {
			return polls[0].Data.Variable == nil || p.mayAnswer(c.Thread, last)
		}
		return slices.ContainsFunc(evidenceOf[*trace.Use](p, c.Thread), func(u *trace.Use) bool {
			return u.Route == trace.RouteCode && slices.ContainsFunc(polls, func(poll *trace.Poll) bool { return poll.Data.Addr == u.Data.Addr })
		})
	})
}

// testsFlag reports a thread whose loop has a way out.
func (p *process) testsFlag(c *timeline.ThreadCapture) bool {
	return len(p.cues(c, trace.CueTested)) > 0
}

// keepsWaking reports a thread that has gone back to sleep several times since a moment.
func keepsWaking(c *timeline.ThreadCapture, since time.Duration) bool {
	const turns = 5
	sleeps := 0
	for _, s := range slices.Backward(c.Thread.States) {
		if s.Start < since || sleeps >= turns {
			break
		}
		if s.State == trace.Blocked || s.Mixed != nil {
			sleeps++
		}
	}
	return sleeps >= turns
}

// starvedOfGIL reports a thread that Python has called, and that waits for one which wants the interpreter's lock.
// Python waits for that lock in slices of a few milliseconds, so the second thread never looks blocked for good.
func (p *process) starvedOfGIL(h hang) bool {
	inPython := func(c *timeline.ThreadCapture) bool {
		return under(c.Stack, func(f string) bool { return strings.HasPrefix(strings.TrimPrefix(f, "_"), "Py") })
	}
	last := h.last()
	if len(h.threads) == 1 || !wantsGIL(last) || !inPython(h.head()) || last.Time-h.since < settled {
		return false
	}
	// A third thread that runs may be the one that has the lock.
	return !slices.ContainsFunc(p.captured(), func(c *timeline.ThreadCapture) bool { return c.Wait.Kind == trace.WaitNone && inPython(c) })
}

func wantsGIL(c *timeline.ThreadCapture) bool {
	takes := oneOf("take_gil", "PyEval_AcquireThread", "PyEval_RestoreThread", "PyGILState_Ensure")
	return c.Wait.Kind == trace.WaitCondition && under(c.Stack, takes)
}

// idlesInLibrary reports a library's shutdown that waits for a thread of its own, which does nothing but
// time out on a condition and wait again. That is how a library waits for the program to give something back.
// Its loop is too deep in other code to be read. The program's own loops are read, and may well be counting.
func (p *process) idlesInLibrary(h hang) bool {
	last := h.last()
	if h.call == nil || len(h.threads) == 1 || last.Wait.Kind != trace.WaitCondition {
		return false
	}
	own := spots(locations(last.Stack))
	foreign := func(s spot) bool { return s.module() != moduleOf(h.call.Function) }
	if len(own) == 0 || slices.ContainsFunc(own, foreign) {
		return false
	}
	since := p.waitingSince(h.head())
	times := last.Thread.Times(since, last.Time)
	return last.Time-since >= 2*settled && keepsWaking(last, since) && 4*times[trace.OnCPU] < times.Sum()
}

func destroysCondition(c *timeline.ThreadCapture) bool {
	return under(c.Stack, oneOf("pthread_cond_destroy"))
}

// sameObject reports two addresses in one variable or, without names, as close as the fields of one condition variable.
func sameObject(a, b trace.Pointer) bool {
	if v, w := a.Variable, b.Variable; v != nil && w != nil && v.Size > 0 {
		return v.Module == w.Module && v.Addr == w.Addr
	}
	return a.Addr != 0 && max(a.Addr, b.Addr)-min(a.Addr, b.Addr) < conditionSize
}

// conditionSize is that of a pthread_cond_t.
const conditionSize = 48

// waitersOn returns the other threads that wait on the same object as c.
func (p *process) waitersOn(c *timeline.ThreadCapture) []*timeline.ThreadCapture {
	return slices.DeleteFunc(slices.Clone(p.captured()), func(other *timeline.ThreadCapture) bool {
		return other == c || !sameObject(other.Wait.On, c.Wait.On)
	})
}

// cues returns the data of a thread's cues of one kind.
func (p *process) cues(c *timeline.ThreadCapture, kind trace.CueKind) []trace.Pointer {
	var data []trace.Pointer
	for _, cue := range evidenceOf[*trace.Cue](p, c.Thread) {
		if cue.Kind == kind {
			data = append(data, cue.Data)
		}
	}
	return data
}
