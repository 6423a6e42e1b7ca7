package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// deadlock tells a hang: who waits for whom, and then why the last of them cannot go on.
func deadlock(p *process, h hang) *draft {
	const shown = 4
	head, last := h.head(), h.last()
	d := &draft{claim: certain}
	d.Title = "teardown waits for ever"
	if h.sign == noSign {
		d.Title = "a thread waits for ever"
	}
	d.identity = []string{cmp.Or(stableCall(head.Call), innermost(head.Stack).stable())}
	if h.call != nil {
		d.identity = []string{stableFunction(h.call.Function), firstOf(p.callers(h.call)).stable()}
	}
	if h.ending != moving {
		d.identity = append(d.identity, last.Wait.Kind.String(), stableData(last.Wait.On))
	}

	var involved []*timeline.Thread
	for i, c := range h.threads {
		d.cite(p.waitEvidence(c))
		involved = append(involved, c.Thread)
		if i < shown || c == last {
			p.tellWait(d, h, c)
		}
	}
	p.tellStart(d, h)

	switch ruin := p.freedLock(last); {
	case ruin != nil:
		d.cite(judgement("the lock lies in a freed block"))
		d.say("That lock is in memory which %s had freed, so it only looks taken.", introduce(ruin))
		d.add(ran(ruin, "%s ran", destructor(ruin)))
		d.Fix = "keep the lock's object alive until its last user is done, or never destroy it."
	case h.ending == cycle:
		tellCycle(d, h)
	case h.ending == abandoned:
		p.tellAbsence(d, last)
	default:
		d.cite(judgement("nothing will end the wait"))
		involved = append(involved, p.tellSilence(d, h)...)
	}
	d.Meanwhile = p.meanwhile(involved...)
	return d
}

// say adds a sentence to the summary.
func (d *draft) say(format string, args ...any) {
	d.Summary = strings.TrimPrefix(d.Summary+" "+capital(fmt.Sprintf(format, args...)), " ")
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

// tellWait adds the sentence and the step on one thread of a chain.
func (p *process) tellWait(d *draft, h hang, c *timeline.ThreadCapture) {
	who := p.stuck(c, stopping{})
	if c == h.head() {
		who = p.stuck(c, h.stopping)
	}
	d.Parties = slices.Concat(d.Parties, callParties(c.Call), dataParties(c.Wait.On))
	d.Parties = append(d.Parties, routine(c.Thread), innermost(c.Stack).name())
	if c == h.last() && h.ending == moving {
		p.tellLoop(d, who, c)
		return
	}
	holder := ""
	switch {
	case c.Wait.Kind == trace.WaitJoin:
	case c.Owner == c.Thread:
		holder = ", which it holds itself"
	case p.end.Of(c.Owner) != nil:
		holder = fmt.Sprintf(", which %s holds", briefly(c.Owner))
	}
	d.say("%s is blocked %s%s.", who, p.parked(c), holder)
	d.add(p.waits(c))
	if handler, interrupted, ok := signalHandler(c.Stack); ok && c.Call == nil && handler.location != nil {
		d.say("it is inside the signal handler %s, which interrupted %s.",
			handler.name(), cmp.Or(interrupted.placed(), "libc"))
	}
}

// stuck names a thread of a chain by where it is stuck: "exit handler drain_queue (main.c:20) on the main thread".
func (p *process) stuck(c *timeline.ThreadCapture, s stopping) string {
	own := spots(inner(c.Stack))
	switch {
	case c.Call != nil:
		return fmt.Sprintf("%s on %s", introduce(c.Call), thread(c.Thread))
	case s.call != nil && len(p.callers(s.call)) > 0:
		return fmt.Sprintf("%s, called by %s on %s,", function(s.call.Function), p.shutter(s.call), thread(c.Thread))
	case s.call != nil:
		return fmt.Sprintf("%s on %s", function(s.call.Function), thread(c.Thread))
	case s.function.location != nil && s.function.name() != "main":
		return fmt.Sprintf("%s on %s", s.function.placed(), thread(c.Thread))
	case s.sign == afterSignal:
		return fmt.Sprintf("%s after %s, %s",
			describe.Duration(c.Time-s.since), trace.SignalName(p.Stop.Number), thread(c.Thread))
	case s.sign == inDestructor:
		return "a destructor on " + thread(c.Thread)
	case s.phase == "":
		return thread(c.Thread)
	case len(own) > 0 && own[len(own)-1].name() != routine(c.Thread):
		return fmt.Sprintf("%s, which is %s and has called %s,", thread(c.Thread), s.phase, own[len(own)-1].placed())
	}
	return fmt.Sprintf("%s, which is %s,", thread(c.Thread), s.phase)
}

// tellStart adds the steps that began the teardown.
func (p *process) tellStart(d *draft, h hang) {
	head := h.head()
	exit := slices.IndexFunc(p.Exits, func(e *timeline.Exit) bool { return e.Thread == head.Thread })
	switch {
	case head.Call != nil:
		d.add(p.began(head.Call))
	case exit >= 0:
		d.add(p.exiting(p.Exits[exit]))
	case h.call != nil:
		d.add(p.shutdownStep(h.call, ""))
		d.Parties = append(d.Parties, h.call.Function.Symbol())
	}
	d.Parties = append(d.Parties, h.function.frame.Function)
	if h.sign != noSign {
		d.add(p.stopStep())
	}
}

// parked says what a thread waits for, as exactly as the capture tells: "on the mutex cache.lock",
// "in poll, on an eventfd".
func (p *process) parked(c *timeline.ThreadCapture) string {
	if name := p.members[c.Wait.On.Addr]; name != "" && c.Wait.Kind != trace.WaitOnce && lockNoun(c) != "" {
		return "on the " + lockNoun(c) + " " + short(name)
	}
	var sources []string
	for _, s := range evidenceOf[*trace.Source](p, c.Thread) {
		switch {
		case s.Descriptor == 0:
			sources = append(sources, "standard input")
		case s.Descriptor > 0:
			sources = append(sources, fmt.Sprintf("%s %d", s.Name, s.Descriptor))
		}
	}
	if len(sources) == 0 {
		return waiting(c)
	}
	return waiting(c) + " on " + describe.Some(sources, 3)
}

// names returns the names of the data that have any.
func (p *process) names(data []trace.Pointer) []string {
	var names []string
	for _, word := range data {
		name := short(p.members[word.Addr])
		if name == "" && word.Variable != nil && word.Variable.Name != "" && !libraryOwns(word.Variable) {
			name = variable(word)
		}
		// libc's own flags, such as __libc_single_threaded, may be copied into the program.
		if name != "" && !strings.HasPrefix(name, "__") && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// atCapture is a step at the moment and place in which a thread was captured.
func atCapture(c *timeline.ThreadCapture, format string, args ...any) trace.Step {
	return step(c.Thread, c.Time, innermost(c.Stack).frame, c.Stack, format, args...)
}

// waits is the step in which a thread began to wait.
func (p *process) waits(c *timeline.ThreadCapture) trace.Step {
	found := spots(p.calls(c))
	if len(found) == 0 && c.Call != nil {
		found = []spot{{c.Call.Function, source(c.Call.Function)}}
	}
	if first := slices.IndexFunc(found, func(s spot) bool { return s.frame.Function != "" }); first > 0 {
		found = found[first:]
	}
	names := telling(slices.DeleteFunc(slices.Clone(found), func(s spot) bool { return s.module() == nil }))
	text := "it"
	if len(names) > 0 {
		text, names = names[0], slices.DeleteFunc(names[1:], func(name string) bool {
			return name == "main" || anonymous(name)
		})
	}
	if c.Wait.Kind == trace.WaitJoin {
		text += " began to join " + briefly(c.Owner)
	} else {
		text += " blocked " + p.parked(c)
	}
	if len(names) > 0 {
		text += ", under " + describe.Some(names, len(names))
	}
	return step(c.Thread, p.waitingSince(c), firstOf(found).frame, c.Stack, "%s", text)
}

// tellLoop adds a thread that keeps waking, and gets nowhere.
func (p *process) tellLoop(d *draft, who string, c *timeline.ThreadCapture) {
	polls := evidenceOf[*trace.Poll](p, c.Thread)
	where := innermost(c.Stack)
	var watched []trace.Pointer
	for _, poll := range polls {
		all := locations(c.Stack)
		where = innermost(&trace.Stack{Locations: all[min(max(poll.Frame, 0), len(all)):]})
		watched = append(watched, poll.Data)
		d.Parties = append(d.Parties, dataParties(poll.Data)...)
	}
	d.Fix = "tell the thread to stop before waiting for it."
	switch names := p.names(watched); {
	case wantsGIL(c):
		d.say("%s needs Python's global interpreter lock. The thread that waits for it was called by Python, "+
			"and so holds that lock.", who)
		d.Fix = "release the interpreter's lock for the time of the join."
	case len(polls) == 0:
		d.say("%s does nothing but wait %s, time out and wait again, "+
			"as if the library still counted something as in use.", who, p.parked(c))
		d.Fix = "release everything that the library has handed out before shutting it down."
	case len(names) > 0:
		d.say("%s goes round a loop that waits for %s to change, and nothing changes it.", who, describe.Some(names, 2))
	default:
		d.say("%s goes round a loop that it cannot end by itself.", who)
	}
	d.add(p.started(c.Thread),
		step(c.Thread, c.Time, where.frame, c.Stack, "%s was still looping", cmp.Or(where.name(), "it")))
	d.Parties = append(d.Parties, where.name())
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

func tellCycle(d *draft, h hang) {
	waitsFor := func(kind trace.WaitKind) bool {
		return slices.ContainsFunc(h.threads, func(c *timeline.ThreadCapture) bool { return c.Wait.Kind == kind })
	}
	inHandler := slices.ContainsFunc(h.threads, func(c *timeline.ThreadCapture) bool {
		_, _, ok := signalHandler(c.Stack)
		return ok
	})
	ownLock := h.last().Owner == h.last().Thread
	switch {
	case inHandler:
		d.Fix = "a signal can come while any lock is held. Have its handler only set a flag, or take it with sigwait."
	case ownLock && h.phase != "":
		d.Fix = "release the lock before calling exit, or do not take it in teardown."
	case ownLock:
		d.Fix = "release the lock before making a call that can come back for it."
	case waitsFor(trace.WaitLoaderLock):
		d.Fix = "stop and join the thread before dlclose: a library's destructors run under the loader's lock."
	case waitsFor(trace.WaitJoin):
		d.Fix = "release the lock before the join."
	default:
		d.Fix = "take the locks in one order, or stop the other thread before teardown begins."
	}
	if len(h.threads) > 1 {
		d.say("None of them can go on.")
	}
}

// tellAbsence says what became of the thread that a wait depends on.
func (p *process) tellAbsence(d *draft, last *timeline.ThreadCapture) {
	role, gone := "Its owner", last.Owner
	if last.Wait.Kind == trace.WaitJoin {
		role = "That thread"
	}
	d.Fix = "release the lock on every way out of the thread, with pthread_cleanup_push or a guard object."
	if gone == nil {
		d.cite(judgement("the id has not been overwritten"))
		d.say("%s, with id %d, no longer exists: it ended, or a fork left it behind.", role, last.Wait.Owner)
		return
	}
	ended := step(gone, gone.End, trace.Frame{}, nil, "%s ended, holding the lock", cmp.Or(routine(gone), "the thread"))
	switch {
	case gone.Process != p.Process:
		d.say("%s, %s, exists only in the parent: a fork copies no thread but its caller.", role, thread(gone))
		p.tellFork(d)
	case gone.Cancelled != nil:
		d.say("%s, %s, was cancelled and ended without releasing it.", role, thread(gone))
		d.add(p.did(*gone.Cancelled, "cancelled %s", briefly(gone)), ended)
	default:
		d.say("%s, %s, ended without releasing it.", role, thread(gone))
		d.add(ended)
	}
	d.add(p.started(gone))
	d.Parties = append(d.Parties, routine(gone))
}

func (p *process) tellFork(d *draft) {
	d.add(step(p.ParentThread, p.Start, trace.Frame{}, nil, "process %d was forked", p.PID))
	d.Fix = "end the child with _exit, or reset the state in a pthread_atfork handler."
}

// stillTearing notes a teardown that the time-out cut short, and that might have finished.
func stillTearing(p *process, h hang) *draft {
	head, last := h.head(), h.last()
	d := &draft{stands: true, identity: []string{"slow", cmp.Or(stableCall(head.Call), innermost(head.Stack).stable())}}
	d.Title = "teardown was still under way at the time-out"
	d.say("%s was %s.", thread(head.Thread), doing(head))
	d.add(atCapture(head, "still %s", doing(head)))
	if last != head {
		d.say("it was waiting for %s, which was %s.", thread(last.Thread), doing(last))
		d.add(atCapture(last, "still %s", doing(last)))
	}
	d.say("That may yet have ended, so it is no deadlock that the trace can show.")
	d.Meanwhile = p.meanwhile(head.Thread, last.Thread)
	d.Fix = "if a longer time-out ends the same way, check that the thread is told to stop."
	d.Parties = append(callParties(head.Call), innermost(head.Stack).name(), routine(last.Thread))
	p.tellStart(d, h)
	return d
}
