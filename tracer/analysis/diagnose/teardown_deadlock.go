package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// settled is how long a wait without an owner must have lasted to be taken for a hang.
const settled = 250 * time.Millisecond

// teardownDeadlock: teardown waits for something that will never happen: a thread that is
// waiting for it in turn, a lock whose owner is gone, or a wake-up that nobody is left to send.
func teardownDeadlock(p *process) []*draft {
	if p.end == nil || p.victim != nil || p.end.Reason == trace.CaptureExit || p.exited() {
		return nil
	}
	// The thread that exits is the one that a reader wonders about.
	starts := slices.Clone(p.captured())
	slices.SortStableFunc(starts, func(a, b *timeline.ThreadCapture) int {
		return cmp.Or(cmp.Compare(b.Phase, a.Phase), cmp.Compare(a.Thread.Number, b.Thread.Number))
	})
	const maxWeighed = 32
	var likeliest, slow *draft
	weighed := 0
	tearing := map[*trace.Stack]bool{}
	for _, c := range starts {
		tears, ok := tearing[c.Stack]
		if !ok || c.Phase.Teardown() {
			tears = p.teardownOf(c) != ""
			tearing[c.Stack] = tears
		}
		ch := p.follow(c)
		switch {
		case ch.ending == abandoned, ch.ending == cycle && (tears || ch.joinsItself()):
			return []*draft{deadlock(p, ch)}
		case weighed >= maxWeighed || ch.ending == cycle || !tears && (c.Wait.Kind != trace.WaitJoin || !inDestructor(c)):
			continue
		}
		weighed++
		if likeliest == nil && ch.ending == unanswered && p.hopeless(ch, tears) {
			likeliest = deadlock(p, ch)
		} else if likeliest == nil && ch.ending == moving && p.pollsInVain(ch) {
			likeliest = deadlock(p, ch)
		} else if slow == nil && tears && p.end.Reason == trace.CaptureTimeout {
			slow = stillTearing(p, ch)
		}
	}
	if d := cmp.Or(likeliest, slow); d != nil {
		return []*draft{d}
	}
	return nil
}

// joinsItself reports a cycle with a join in it, which is a shutdown whatever the phase. A cycle of locks alone is not.
func (ch chain) joinsItself() bool {
	from := slices.IndexFunc(ch.threads, func(c *timeline.ThreadCapture) bool { return c.Thread == ch.last().Owner })
	return slices.ContainsFunc(ch.threads[from:], func(c *timeline.ThreadCapture) bool { return c.Wait.Kind == trace.WaitJoin })
}

// hopeless reports that no thread is likely to end the wait at the end of a chain.
func (p *process) hopeless(ch chain, tears bool) bool {
	last := ch.last()
	for _, c := range ch.threads {
		if !c.Thread.Recovered && c.Time-p.waitingSince(c) < settled && !p.gap(func(g *trace.Gap) bool { return g.Kind == trace.GapLate }) {
			return false
		}
	}
	alone := len(ch.threads) == 1
	if last.Wait.Kind == trace.WaitSyscall {
		// A destructor may wait for a child or a device. A thread that it joins should have been told to stop.
		return !alone && tears && last.Wait.Syscall != "wait4" && last.Wait.Syscall != "waitid"
	}
	if len(p.waitersOn(last)) > 0 && destroysCondition(last) {
		return true
	}
	known := last.Wait.On.Variable != nil
	for _, c := range p.captured() {
		// A thread that is blocked until one of the chain moves is no help.
		if other := p.follow(c); other.ending != moving && other.last().Wait.Kind != trace.WaitSyscall {
			continue
		}
		if p.mayAnswer(c.Thread, ch) || !known && (alone || !tears) {
			return false
		}
	}
	return true
}

// pollsInVain reports that the last thread of a chain has gone round a loop many times
// since the teardown began to wait for it, and that no running thread will end that loop.
func (p *process) pollsInVain(ch chain) bool {
	const turns = 5
	head, last := ch.threads[0], ch.last()
	polls := evidenceOf[*trace.Poll](p, last.Thread)
	if len(polls) == 0 {
		return false
	}
	since := p.waitingSince(head)
	if head == last && head.Call != nil {
		since = head.Call.Start
	}
	sleeps := 0
	for _, s := range slices.Backward(last.Thread.States) {
		if s.Start < since || sleeps >= turns {
			break
		}
		if s.State == trace.Blocked || s.Mixed != nil {
			sleeps++
		}
	}
	times := last.Thread.Times(since, last.Time)
	spins := times[trace.OnCPU]+times[trace.Runnable] > times[trace.Blocked] && (last.Wait.Kind == trace.WaitNone || last.Wait.Syscall == "sched_yield")
	if last.Time-since < settled || sleeps < turns && !spins {
		return false
	}
	return !slices.ContainsFunc(p.captured(), func(c *timeline.ThreadCapture) bool {
		// Where the word is no variable, any thread may know it. One that a joined thread watches is the joiner's to set.
		return head == last && c != last && !blocked(c) && (polls[0].Data.Variable == nil || p.mayAnswer(c.Thread, ch))
	})
}

// explainLoop adds a thread that polls to a draft, and returns the sentence on it.
func (p *process) explainLoop(d *draft, c *timeline.ThreadCapture) string {
	var watched []string
	var where spot
	for _, poll := range evidenceOf[*trace.Poll](p, c.Thread) {
		all := locations(c.Stack)
		where = innermost(&trace.Stack{Locations: all[min(max(poll.Frame, 0), len(all)):]})
		if poll.Data.Variable != nil {
			watched, d.Parties = append(watched, variable(poll.Data)), append(d.Parties, dataParties(poll.Data)...)
		}
	}
	until := "that it cannot end by itself"
	if len(watched) > 0 {
		until = fmt.Sprintf("that waits for %s to change, and nothing changes it", list(slices.Compact(watched), 2))
	}
	d.add(p.started(c.Thread), step(c.Thread, c.Time, where.frame, c.Stack, "%s was still looping", cmp.Or(where.name(), "it")))
	d.Parties = append(append(d.Parties, callParties(c.Call)...), where.name(), routine(c.Thread))
	d.Fix = "tell the thread to stop before joining it."
	return fmt.Sprintf("%s goes round a loop %s.", capital(p.stuck(c)), until)
}

func destroysCondition(c *timeline.ThreadCapture) bool {
	return under(c.Stack, oneOf("pthread_cond_destroy"))
}

// sameObject reports two addresses in one variable or, without names, as close as the fields of one condition variable.
func sameObject(a, b trace.Pointer) bool {
	if v, w := a.Variable, b.Variable; v != nil && w != nil && v.Size > 0 {
		return v.Module == w.Module && v.Addr == w.Addr
	}
	return a.Addr != 0 && max(a.Addr, b.Addr)-min(a.Addr, b.Addr) < 48
}

// waitersOn returns the other threads that wait on the same object as c.
func (p *process) waitersOn(c *timeline.ThreadCapture) []*timeline.ThreadCapture {
	return slices.DeleteFunc(slices.Clone(p.captured()), func(other *timeline.ThreadCapture) bool { return other == c || !sameObject(other.Wait.On, c.Wait.On) })
}

// mayAnswer reports a thread whose code refers to what a chain waits on, or whose id is in the object being destroyed.
func (p *process) mayAnswer(t *timeline.Thread, ch chain) bool {
	last := ch.last()
	return slices.ContainsFunc(evidenceOf[*trace.Use](p, t), func(u *trace.Use) bool {
		// A pointer to an object on the heap is a little below its fields.
		return sameObject(u.Data, last.Wait.On) || u.Data.Variable == nil && last.Wait.On.Addr-u.Data.Addr < blockSize ||
			slices.ContainsFunc(evidenceOf[*trace.Poll](p, last.Thread), func(poll *trace.Poll) bool { return sameObject(u.Data, poll.Data) })
	}) ||
		slices.ContainsFunc(evidenceOf[*trace.Holder](p, last.Thread), func(h *trace.Holder) bool { return h.Target == t.TID })
}

// stuck names a thread of a chain by where it is stuck: "exit handler drain_queue (main.c:20)".
func (p *process) stuck(c *timeline.ThreadCapture) string {
	if c.Call != nil {
		return fmt.Sprintf("%s on %s", introduce(c.Call), thread(c.Thread))
	}
	if what := p.teardownOf(c); what != "" {
		if found := spots(inner(c.Stack)); len(found) > 0 && found[len(found)-1].name() != routine(c.Thread) {
			return fmt.Sprintf("%s, which is %s and has called %s,", thread(c.Thread), what, found[len(found)-1].placed())
		}
		return fmt.Sprintf("%s, which is %s,", thread(c.Thread), what)
	}
	return thread(c.Thread)
}

// waits is the step in which a thread began to wait.
func (p *process) waits(c *timeline.ThreadCapture) trace.Step {
	if s := joining(p, c); c.Wait.Kind == trace.WaitJoin && s.Text != "" {
		return s
	}
	found := spots(inner(c.Stack))
	who := spot{}
	if len(found) > 0 {
		who = found[0]
	} else if c.Call != nil {
		who = spot{c.Call.Function, source(c.Call.Function)}
	}
	text := cmp.Or(who.name(), "it") + " blocked " + waiting(c)
	if len(found) > 1 && found[1].frame.Function != "" && found[1].name() != "main" {
		text += ", under " + found[1].name()
	}
	return step(c.Thread, p.waitingSince(c), who.frame, c.Stack, "%s", text)
}

func deadlock(p *process, ch chain) *draft {
	const shown = 4
	head, last := ch.threads[0], ch.last()
	d := &draft{claim: certain}
	d.Title = "teardown waits for ever"
	for _, c := range ch.threads {
		d.cite(p.waitEvidence(c))
	}
	var sentences []string
	var involved []*timeline.Thread
	for i, c := range ch.threads {
		if involved = append(involved, c.Thread); i >= shown && c != last {
			continue
		}
		if c == last && ch.ending == moving {
			sentences = append(sentences, p.explainLoop(d, c))
			continue
		}
		sentence := fmt.Sprintf("%s is blocked %s", capital(p.stuck(c)), waiting(c))
		if c.Wait.Kind != trace.WaitJoin && c.Owner == c.Thread {
			sentence += ", which it holds itself"
		} else if c.Wait.Kind != trace.WaitJoin && p.end.Of(c.Owner) != nil {
			sentence += fmt.Sprintf(", which %s holds", briefly(c.Owner))
		}
		sentences = append(sentences, sentence+".")
		d.add(p.waits(c))
		d.Parties = append(append(append(d.Parties, callParties(c.Call)...), dataParties(c.Wait.On)...), routine(c.Thread), innermost(c.Stack).name())
	}
	if head.Call != nil {
		d.add(p.began(head.Call))
	} else if i := slices.IndexFunc(p.Exits, func(e *timeline.Exit) bool { return e.Thread == head.Thread }); i >= 0 {
		d.add(p.exiting(p.Exits[i]))
	}
	d.Summary = strings.Join(sentences, " ")
	d.identity = []string{cmp.Or(stableCall(head.Call), innermost(head.Stack).stable())}
	if ch.ending != moving {
		d.identity = append(d.identity, last.Wait.Kind.String(), stableData(last.Wait.On))
	}
	switch ruin := p.freedLock(last); {
	case ruin != nil:
		d.cite(judgement("the lock lies in a freed block"))
		d.Summary += fmt.Sprintf(" That lock is in memory which %s had freed, so it only looks taken.", introduce(ruin))
		d.add(ran(ruin, "%s ran", destructor(ruin)))
		d.Fix = "keep the lock's object alive until its last user is done, or never destroy it."
	case ch.ending == moving:
		d.cite(judgement("nothing will end the loop"))
		if len(ch.threads) == 1 {
			involved = append(involved, p.explainSilence(d, ch)...)
		}
	case ch.ending == cycle:
		explainCycle(d, ch)
	case ch.ending == abandoned:
		p.explainAbsence(d, last)
	default:
		d.cite(judgement("nothing will end the wait"))
		involved = append(involved, p.explainSilence(d, ch)...)
	}
	d.Meanwhile = p.meanwhile(involved...)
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

// freedLock returns the finished destructor whose object owned the block that a mutex is in, if no thread holds that mutex.
func (p *process) freedLock(c *timeline.ThreadCapture) *timeline.Call {
	if c.Wait.Kind != trace.WaitMutex || c.Owner != nil || c.Wait.On.Variable != nil {
		return nil
	}
	var nearest *timeline.Call
	for _, t := range p.Threads {
		for _, call := range t.Calls {
			if call.Finished && call.Kind == trace.ExitHandler && c.Wait.On.Addr-call.Held[0] < blockSize && (nearest == nil || call.Held[0] > nearest.Held[0]) {
				nearest = call
			}
		}
	}
	return nearest
}

func explainCycle(d *draft, ch chain) {
	waitsFor := func(kind trace.WaitKind) bool {
		return slices.ContainsFunc(ch.threads, func(c *timeline.ThreadCapture) bool { return c.Wait.Kind == kind })
	}
	switch {
	case len(ch.threads) == 1:
		d.Fix = "release the lock before calling exit, or do not take it in teardown."
		return
	case waitsFor(trace.WaitLoaderLock):
		d.Fix = "stop and join the thread before dlclose: a library's destructors run under the loader's lock."
	case waitsFor(trace.WaitJoin):
		d.Fix = "release the lock before the join."
	default:
		d.Fix = "take the locks in one order, or stop the other thread before teardown begins."
	}
	d.Summary += " None of them can go on."
}

// explainAbsence says what became of the thread that a wait depends on.
func (p *process) explainAbsence(d *draft, last *timeline.ThreadCapture) {
	role, gone := "Its owner", last.Owner
	if last.Wait.Kind == trace.WaitJoin {
		role = "That thread"
	}
	d.Fix = "release the lock on every way out of the thread, with pthread_cleanup_push or a guard object."
	switch {
	case gone == nil:
		d.Summary += fmt.Sprintf(" %s, with id %d, no longer exists: it ended, or a fork left it behind.", role, last.Wait.Owner)
		d.cite(judgement("the id has not been overwritten"))
		return
	case gone.Process != p.Process:
		d.Summary += fmt.Sprintf(" %s, %s, exists only in the parent: a fork copies no thread but its caller.", role, thread(gone))
		p.explainFork(d)
	case gone.Cancelled != nil:
		d.Summary += fmt.Sprintf(" %s, %s, was cancelled and ended without releasing it.", role, thread(gone))
		d.add(p.did(*gone.Cancelled, "cancelled %s", briefly(gone)), step(gone, gone.End, trace.Frame{}, nil, "%s ended, holding the lock", cmp.Or(routine(gone), "the thread")))
	default:
		d.Summary += fmt.Sprintf(" %s, %s, ended without releasing it.", role, thread(gone))
		d.add(step(gone, gone.End, trace.Frame{}, nil, "%s ended, holding the lock", cmp.Or(routine(gone), "the thread")))
	}
	d.add(p.started(gone))
	d.Parties = append(d.Parties, routine(gone))
}

func (p *process) explainFork(d *draft) {
	d.add(step(p.ParentThread, p.Start, trace.Frame{}, nil, "process %d was forked", p.PID))
	d.Fix = "end the child with _exit, or reset the state in a pthread_atfork handler."
}

// explainSilence says who might have ended a wait that has no owner, and returns those of them that live.
func (p *process) explainSilence(d *draft, ch chain) (named []*timeline.Thread) {
	last := ch.last()
	d.Fix = "wake the thread after telling it to stop, and before joining it."
	describe := func(threads []*timeline.Thread) string {
		var names []string
		for _, t := range threads[:min(len(threads), 2)] {
			names, d.Parties = append(names, thread(t)), append(d.Parties, routine(t))
		}
		return list(append(names, make([]string, len(threads)-len(names))...), 2)
	}
	if destroysCondition(last) {
		for _, c := range p.waitersOn(last) {
			if named = append(named, c.Thread); len(named) == 1 {
				d.add(p.waits(c))
			}
		}
		d.Fix = "wake and join the waiting threads before the condition variable is destroyed, or never destroy it."
		if len(named) > 0 {
			d.Summary += fmt.Sprintf(" pthread_cond_destroy waits for every waiter to leave, and nothing wakes %s.", describe(named))
			return named
		}
	}
	if len(p.Lost) > 0 {
		d.Summary += fmt.Sprintf(" This process is a forked child, and what could end the wait, %s, exists only in the parent.", describe(p.Lost))
		p.explainFork(d)
		return nil
	}
	if len(ch.threads) > 1 {
		d.Summary += " Nothing has woken it, and no running thread is likely to."
		d.add(p.started(last.Thread))
		if ch.threads[len(ch.threads)-2].Wait.Kind != trace.WaitJoin {
			d.Fix = "release the lock before blocking, or do not take it in teardown."
		}
		return nil
	}
	d.Fix = "make sure that the awaited thread signals on every way out, or wait with a time limit."
	var ended []*timeline.Thread
	for _, t := range p.Threads {
		if c := p.end.Of(t); c != nil && c != last && p.mayAnswer(t, ch) {
			if named = append(named, t); len(named) == 1 {
				d.add(p.waits(c))
			}
		} else if t.Fate == timeline.Finished && !t.IsMain() {
			ended = append(ended, t)
		}
	}
	slices.SortStableFunc(ended, func(a, b *timeline.Thread) int { return cmp.Compare(b.End, a.End) })
	if owned := slices.DeleteFunc(slices.Clone(ended), func(t *timeline.Thread) bool { return !p.mayAnswer(t, ch) }); len(owned) > 0 {
		ended = owned
	}
	switch {
	case len(named) > 0:
		d.Summary += fmt.Sprintf(" What could end the wait, %s, is blocked too.", describe(named))
	case len(ended) > 0:
		d.Summary += fmt.Sprintf(" No thread is left to end the wait. The last to finish: %s.", describe(ended[:min(len(ended), 2)]))
		d.add(step(ended[0], ended[0].End, trace.Frame{}, nil, "%s ended", cmp.Or(routine(ended[0]), "the thread")))
	case len(p.captured()) == 1:
		d.Summary += " The process has no other thread to end the wait."
		d.Fix = "do not call exit while holding what the destructor waits for."
	default:
		d.Summary += " No other thread is likely to end the wait."
	}
	return named
}

// stillTearing notes a teardown that the time-out cut short, and that might have finished.
func stillTearing(p *process, ch chain) *draft {
	head, last := ch.threads[0], ch.last()
	d := &draft{stands: true, identity: []string{"slow", cmp.Or(stableCall(head.Call), innermost(head.Stack).stable())}}
	d.Title = "teardown was still under way at the time-out"
	d.Summary = fmt.Sprintf("%s was %s.", capital(thread(head.Thread)), doing(head))
	d.add(step(head.Thread, head.Time, innermost(head.Stack).frame, head.Stack, "still %s", doing(head)))
	if last != head {
		d.Summary += fmt.Sprintf(" It was waiting for %s, which was %s.", thread(last.Thread), doing(last))
		d.add(step(last.Thread, last.Time, innermost(last.Stack).frame, last.Stack, "still %s", doing(last)))
	}
	d.Summary += " That may yet have ended, so it is no deadlock that the trace can show."
	d.Meanwhile = p.meanwhile(head.Thread, last.Thread)
	d.Fix = "if a longer time-out ends the same way, check that the thread is told to stop."
	d.Parties = append(callParties(head.Call), innermost(head.Stack).name(), routine(last.Thread))
	return d
}
