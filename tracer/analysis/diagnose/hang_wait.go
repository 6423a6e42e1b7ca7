package diagnose

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A wait without an owner is a hang only if nothing will end it. No capture can show that, so this
// file looks for the opposite: a recent step, a peer that owes an answer, or a thread that may yet help.

// still reports a thread that has not run for a while. A snapshot has no past to judge by, and is
// taken of what seems stuck.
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
	return h.sign > inDestructor ||
		len(p.cues(h.head(), trace.CueWritten))+len(p.cues(h.head(), trace.CueSignalled)) > 0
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
	// A wait from before a stop signal is the program's ordinary life, and any thread at work may be
	// the one that is stopping it.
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

// mayAnswer reports a thread whose code refers to what another waits on or polls, or whose id is in the
// object that the other destroys.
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
	return slices.ContainsFunc(evidenceOf[*trace.Holder](p, waiter.Thread), func(h *trace.Holder) bool {
		return h.Target == t.TID
	})
}

func destroysCondition(c *timeline.ThreadCapture) bool {
	return under(c.Stack, oneOf("pthread_cond_destroy"))
}

// sameObject reports two addresses in one variable or, without names, as close as the fields of one condition variable.
func sameObject(a, b trace.Pointer) bool {
	if v, w := a.Variable, b.Variable; v != nil && w != nil && v.Size > 0 {
		return placeOf(v) == placeOf(w)
	}
	return a.Addr != 0 && max(a.Addr, b.Addr)-min(a.Addr, b.Addr) < conditionSize
}

// conditionSize is that of a pthread_cond_t.
const conditionSize = 48

// waitersOn returns the other threads that wait on the same object as c.
func (p *process) waitersOn(c *timeline.ThreadCapture) []*timeline.ThreadCapture {
	return filter(p.captured(), func(other *timeline.ThreadCapture) bool {
		return other != c && sameObject(other.Wait.On, c.Wait.On)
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
