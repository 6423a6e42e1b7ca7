package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// This file finds why the last thread of a hang cannot go on. A wait on a condition, a semaphore or a
// file has no owner to point at, so for those it looks for what is missing.

// deadlock is a chain of waits that will never end.
type deadlock struct {
	hang
	// cause is one of the facts below. It is nil where the last thread goes round a loop, and that is all.
	cause fact
	// others are the live threads outside the chain that the cause is about.
	others []*timeline.Thread
}

type (
	// lockInFreedBlock is a mutex in memory that a destructor had freed.
	lockInFreedBlock struct{ destructor *timeline.Call }
	// waitCycle is a chain that leads back into itself.
	waitCycle struct{ hang }
	// absentOwner is a wait for a thread that has ended, or that a fork left behind.
	absentOwner struct{ waiter *timeline.ThreadCapture }
	// occupiedCondition is a condition variable that is destroyed while threads wait on it.
	occupiedCondition struct{ waiters []*timeline.ThreadCapture }
	// leftInParent is a wait in a forked child that only a thread of the parent could end.
	leftInParent struct{ hang }
	// unheededSignal is a system call that a stop signal did not end.
	unheededSignal struct{}
)

func (p *process) deadlocked(h hang) *draft {
	f, last := &deadlock{hang: h}, h.last()
	d := newDraft(f, h.stable()).claims(certain)
	if h.call != nil {
		d.identity = []string{stableFunction(h.call.Function), firstOf(p.callers(h.call)).stable()}
	}
	if h.ending != moving {
		d.identity = append(d.identity, last.Wait.Kind.String(), stableData(last.Wait.On))
	}
	for _, c := range h.threads {
		d.cite(p.waitEvidence(c))
	}
	switch ruin := p.freedLock(last); {
	case ruin != nil:
		f.cause = lockInFreedBlock{ruin}
		d.cite(judgement("the lock lies in a freed block"))
	case h.ending == cycle:
		f.cause = waitCycle{h}
	case h.ending == abandoned:
		f.cause = absentOwner{last}
		if last.Owner == nil {
			d.cite(judgement("the id has not been overwritten"))
		}
	default:
		f.cause, f.others = p.silence(h)
		d.cite(judgement("nothing will end the wait"))
	}
	return d
}

// waitEvidence returns what shows whom a thread waits for.
func (p *process) waitEvidence(c *timeline.ThreadCapture) any {
	owner := p.end.Of(c.Owner)
	inDlclose := c.Wait.Kind == trace.WaitLoaderLock && owner != nil && owner.Phase == timeline.InDlclose
	if c.Wait.Kind == trace.WaitJoin || inDlclose {
		return c
	}
	return lockOwner{c}
}

// freedLock returns the finished destructor whose object owned the block that a mutex is in, if
// no thread holds that mutex.
func (p *process) freedLock(c *timeline.ThreadCapture) *timeline.Call {
	if c.Wait.Kind != trace.WaitMutex || c.Owner != nil || c.Wait.On.Variable != nil {
		return nil
	}
	var nearest *timeline.Call
	for _, t := range p.Threads {
		for _, call := range t.Calls {
			owned := call.Finished && call.Kind == trace.ExitHandler && c.Wait.On.Addr-call.Held[0] < blockSize
			if owned && (nearest == nil || call.Held[0] > nearest.Held[0]) {
				nearest = call
			}
		}
	}
	return nearest
}

// silence returns why nothing ends the last wait of a chain, with the live threads that this is about.
func (p *process) silence(h hang) (cause fact, others []*timeline.Thread) {
	last := h.last()
	switch waiters := p.waitersOn(last); {
	case destroysCondition(last) && len(waiters) > 0:
		return occupiedCondition{waiters}, threadsOf(waiters)
	case len(h.threads) > 1 && h.ending == moving:
		return nil, nil
	case len(h.threads) > 1:
		return p.unwoken(h), nil
	case len(p.Lost) > 0 && last.Wait.Kind != trace.WaitSyscall:
		return leftInParent{h}, nil
	case h.sign == afterSignal && last.Wait.Kind == trace.WaitSyscall:
		return unheededSignal{}, nil
	}
	f := missingHelp{hang: h, blocked: p.awaited(last)}
	if len(f.blocked) > 0 {
		return f, threadsOf(f.blocked[:1])
	}
	f.ended = p.endedHelpers(last)
	return f, nil
}

// unwoken is a thread that another waits for, and that was not both told to stop and woken.
type unwoken struct {
	sleeper, stopper *timeline.ThreadCapture
	// tested are the words that the sleeper's loop tests, set those of them that the stopper's code
	// writes, and signalled the condition variables that it signals.
	tested, set, signalled []trace.Pointer
	// woke reports that the sleeper ran during the teardown, and signalsIt that its own condition is signalled.
	woke, signalsIt bool
	// ownPipe reports that it reads a pipe whose other end is open in the same process.
	ownPipe bool
}

func (p *process) unwoken(h hang) unwoken {
	last, stopper := h.last(), h.threads[len(h.threads)-2]
	f := unwoken{
		sleeper: last, stopper: stopper, woke: p.wokeSince(last, h.since),
		tested: p.cues(last, trace.CueTested), signalled: p.cues(stopper, trace.CueSignalled),
	}
	f.set = filter(p.cues(stopper, trace.CueWritten), func(word trace.Pointer) bool {
		return slices.ContainsFunc(f.tested, func(flag trace.Pointer) bool { return flag.Addr == word.Addr })
	})
	f.signalsIt = slices.ContainsFunc(f.signalled, func(on trace.Pointer) bool {
		return last.Wait.On.Addr-on.Addr < conditionSize
	})
	f.ownPipe = slices.ContainsFunc(evidenceOf[*trace.Source](p, last.Thread), func(s *trace.Source) bool {
		return s.Name == "pipe" && s.Feeder == trace.FedBySelf
	})
	return f
}

// wokeSince reports a thread that was waiting at a moment, and whose present wait is a later one.
func (p *process) wokeSince(c *timeline.ThreadCapture, moment time.Duration) bool {
	// Where a teardown's start was not recorded, the moment is that of its join, and the wake-up comes just before.
	const slack = 2 * time.Millisecond
	began := p.waitingSince(c)
	for _, s := range slices.Backward(c.Thread.States) {
		if s.End < moment-slack {
			break
		}
		if s.State == trace.Blocked && s.End <= began && s.Start < moment-slack {
			return true
		}
	}
	return false
}

// missingHelp is a wait that teardown itself makes. Those that might have ended it are blocked too or, failing
// that, have ended. Each list has the likeliest first.
type missingHelp struct {
	hang
	blocked []*timeline.ThreadCapture
	ended   []*timeline.Thread
}

// endedHelpers returns the finished threads that a waiter may be waiting for, the latest first.
func (p *process) endedHelpers(waiter *timeline.ThreadCapture) []*timeline.Thread {
	ended := filter(p.Threads, func(t *timeline.Thread) bool { return t.Fate == timeline.Finished && !t.IsMain() })
	if owned := filter(ended, func(t *timeline.Thread) bool { return p.mayAnswer(t, waiter) }); len(owned) > 0 {
		ended = owned
	}
	slices.SortStableFunc(ended, func(a, b *timeline.Thread) int { return cmp.Compare(b.End, a.End) })
	return ended
}

// awaited returns the threads that a waiter is likeliest to be waiting for. Those that know the object that it
// waits on come first, then those in the library that it waits in, then any. Among equals, one in the
// program's own code is the busiest.
func (p *process) awaited(waiter *timeline.ThreadCapture) []*timeline.ThreadCapture {
	inside := innermost(waiter.Stack).module()
	// A process in which a thread has ended may be waiting for that one, so there a live thread needs a tie.
	noneEnded := !slices.ContainsFunc(p.Threads, func(t *timeline.Thread) bool { return t.Fate == timeline.Finished })
	for _, tied := range []func(*timeline.ThreadCapture) bool{
		func(c *timeline.ThreadCapture) bool { return p.mayAnswer(c.Thread, waiter) },
		func(c *timeline.ThreadCapture) bool { return library(inside) != "" && onStack(c.Stack, inside) },
		func(*timeline.ThreadCapture) bool { return noneEnded },
	} {
		found := filter(p.captured(), func(c *timeline.ThreadCapture) bool { return c != waiter && blocked(c) && tied(c) })
		inProgram := func(c *timeline.ThreadCapture) bool {
			return slices.ContainsFunc(spots(locations(c.Stack)), func(s spot) bool { return s.module().Main })
		}
		if i := slices.IndexFunc(found, inProgram); i > 0 {
			found[0], found[i] = found[i], found[0]
		}
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

func threadsOf(captures []*timeline.ThreadCapture) []*timeline.Thread {
	threads := make([]*timeline.Thread, len(captures))
	for i, c := range captures {
		threads[i] = c.Thread
	}
	return threads
}
