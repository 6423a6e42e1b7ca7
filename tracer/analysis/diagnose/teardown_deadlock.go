package diagnose

import (
	"cmp"
	"slices"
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

func (h hang) stable() string { return stablePlace(h.head().Call, innermost(h.head().Stack)) }

// endless drafts a fact that explains a hang by a wait which nothing will end.
func (h hang) endless(f fact, identity ...string) *draft {
	return newDraft(f, identity...).cite(h.head(), judgement("nothing will end the wait")).claims(certain)
}

// slowTeardown is a teardown that the time-out cut short, and that might have finished.
type slowTeardown struct{ hang }

// teardownDeadlock: a thread waits for something that will never happen. A cycle of waits, or a lock whose owner is
// gone, is that in any phase. Any other wait may be mere idleness, so it counts only if it holds up a teardown and
// nothing is left to end it. A teardown that may yet finish gets a note.
func teardownDeadlock(p *process) []*draft {
	if p.end == nil || p.victim != nil || p.end.Reason == trace.CaptureExit || p.exited() {
		return nil
	}
	hangs := p.hangs()
	if d := cmp.Or(p.pythonHang(hangs), p.nodeHang(hangs)); d != nil {
		return []*draft{d}
	}
	for _, h := range hangs {
		if h.ending == abandoned || h.ending == cycle && !p.usedAsSemaphore(h) {
			return []*draft{p.deadlocked(h)}
		}
	}
	const maxWeighed = 32
	hangs = slices.DeleteFunc(hangs, func(h hang) bool { return h.sign == noSign && !p.awaitsParentThread(h) })
	hangs = hangs[:min(len(hangs), maxWeighed)]
	if i := slices.IndexFunc(hangs, p.hopeless); i >= 0 {
		return []*draft{p.deadlocked(hangs[i])}
	}
	if d := cmp.Or(p.treeHang(hangs), parkedJavaThreads(p)); d != nil {
		return []*draft{d}
	}
	if len(hangs) > 0 && hangs[0].sign > inDestructor && p.end.Reason == trace.CaptureTimeout {
		d := newDraft(slowTeardown{hangs[0]}, "slow", hangs[0].stable())
		return []*draft{d.standsAs(trace.SeverityNote)}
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
	sharedWithPeer := hasEvidence[*trace.Source](p, last.Thread)
	return !sharedWithPeer && !p.helpAtHand(h) && (h.sign != afterSignal || !p.hasChildren)
}
