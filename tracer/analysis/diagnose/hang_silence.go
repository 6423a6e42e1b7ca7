package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A wait on a condition, a semaphore or a file has no owner to point at. This file says what is missing instead.

// tellSilence says why nothing ends the last wait of a chain. It returns the live threads that it names besides.
func (p *process) tellSilence(d *draft, h hang) []*timeline.Thread {
	last := h.last()
	if destroysCondition(last) {
		d.Fix = "wake and join the waiting threads before the condition variable is destroyed, or never destroy it."
		if waiters := p.waitersOn(last); len(waiters) > 0 {
			d.say("pthread_cond_destroy waits for every waiter to leave, and nothing wakes %s.",
				d.describe(threadsOf(waiters)))
			d.add(p.waits(waiters[0]))
			return threadsOf(waiters)
		}
	}
	switch {
	case len(h.threads) > 1 && h.ending == moving:
	case len(h.threads) > 1:
		p.tellUnwoken(d, h)
	case len(p.Lost) > 0 && last.Wait.Kind != trace.WaitSyscall:
		d.say("This process is a forked child, and what could end the wait, %s, exists only in the parent.",
			d.describe(p.Lost))
		p.tellFork(d)
		if h.sign == noSign {
			d.Fix = "fork before any thread is started, or have the child exec."
		}
	case h.sign == afterSignal && last.Wait.Kind == trace.WaitSyscall:
		d.say("The signal did not make it leave that wait, and nothing else in the process is at work.")
		d.Fix = "have the handler wake the wait, as by writing to a pipe that it watches, " +
			"or install it without SA_RESTART."
	default:
		return p.tellAwaited(d, h)
	}
	return nil
}

// tellUnwoken says which half of stopping a thread was left out: setting the flag that its loop tests, or waking it.
func (p *process) tellUnwoken(d *draft, h hang) {
	last, joiner := h.last(), h.threads[len(h.threads)-2]
	woke := p.wokeSince(last, h.since)
	p.tellLastWakeup(d, last, woke)
	d.add(p.started(last.Thread))
	if joiner.Wait.Kind != trace.WaitJoin {
		d.Fix = "release the lock before blocking, or do not take it in teardown."
		return
	}

	if last.Wait.Kind == trace.WaitMutex {
		d.say("No thread is known to hold that mutex, so it may have been freed or overwritten.")
		d.Fix = "keep the lock's object alive until its last user has been joined. --prove shows who freed it."
		return
	}

	tested := p.cues(last, trace.CueTested)
	set := slices.DeleteFunc(p.cues(joiner, trace.CueWritten), func(word trace.Pointer) bool {
		return !slices.ContainsFunc(tested, func(flag trace.Pointer) bool { return flag.Addr == word.Addr })
	})
	signalled := p.cues(joiner, trace.CueSignalled)
	signalsIt := slices.ContainsFunc(signalled, func(on trace.Pointer) bool {
		return last.Wait.On.Addr-on.Addr < conditionSize
	})
	flag := cmp.Or(describe.Some(p.names(set), 2), "its stop flag")

	d.Fix = "wake the thread after telling it to stop, and before joining it."
	if last.Wait.Kind == trace.WaitSyscall {
		d.Fix = "before joining the thread, end its wait: write to a pipe or eventfd that it watches, " +
			"close the other end, or shut the socket down."
	}
	ownPipe := slices.ContainsFunc(evidenceOf[*trace.Source](p, last.Thread), func(s *trace.Source) bool {
		return s.Name == "pipe" && s.Feeder == trace.FedBySelf
	})
	switch {
	case timeline.InPython(last.Stack, "multiprocessing/queues.py", "_feed"):
		d.say("It feeds a multiprocessing.Queue, whose pipe is full because nobody takes the items out.")
		d.Fix = "empty the queue before the end, or call its cancel_join_thread if what is left in it may be lost."
	case executorShutdown(joiner).location != nil:
		d.say("The executor waits for every task that has begun, and cancelling a future does not end %s.", inPython(last))
		d.Fix = "end the task's wait before the executor is shut down, or give it a time limit."
	case len(set) == 0 && ownPipe:
		d.say("The other end of the pipe is still open in this very process.")
	case len(set) == 0 && last.Wait.Kind == trace.WaitSyscall:
		// What such a loop tests is mostly what the kernel has told it, and no flag.
	case len(set) > 0 && woke:
		d.say("Teardown sets %s, but the thread went back to waiting.", flag)
		d.Fix = "test the stop flag, under the lock, before every wait."
	case len(set) > 0 && signalsIt:
		d.say("The wake-up was lost: teardown sets %s and signals, "+
			"but the signal went to another waiter or came too early.", flag)
		d.Fix = "set the flag under the lock, and wake every waiter with a broadcast."
	case len(set) > 0 && len(p.names(signalled)) > 0:
		d.say("The wake-up was lost: teardown sets %s, but signals only %s.", flag, describe.Some(p.names(signalled), 2))
	case len(set) > 0:
		d.say("The wake-up was lost: teardown sets %s, but the thread cannot see that until it is woken.", flag)
	case woke && len(p.names(tested)) > 0:
		d.say("Nobody told it to stop: its loop tests %s, which teardown is not seen to set.", p.flagValues(last))
		d.Fix = "set the thread's stop flag before waking it."
	case woke:
		d.Fix = "tell the thread to stop before waking it, and release whatever else it waits for."
	case len(p.names(tested)) > 0:
		d.say("Its loop tests %s.", p.flagValues(last))
	}
}

// flagValues lists the named words that a thread's loop tests, with the values of those that look like flags.
func (p *process) flagValues(c *timeline.ThreadCapture) string {
	var flags []string
	for _, cue := range evidenceOf[*trace.Cue](p, c.Thread) {
		name := describe.Some(p.names([]trace.Pointer{cue.Data}), 1)
		if cue.Kind != trace.CueTested || name == "" {
			continue
		}
		if cue.Value <= 1 {
			name += fmt.Sprintf(" (now %d)", cue.Value)
		}
		flags = append(flags, name)
	}
	return describe.Some(flags, 3)
}

// tellLastWakeup says since when a thread has waited, and who woke it before that.
func (p *process) tellLastWakeup(d *draft, c *timeline.ThreadCapture, wokeInTeardown bool) {
	if c.Thread.Recovered && p.waitingSince(c) == c.Thread.Start {
		d.say("No running thread is likely to wake it.")
		return
	}
	by := ""
	for _, w := range evidenceOf[*trace.Wakeup](p, c.Thread) {
		if waker := p.ThreadAt(w.Waker, w.Woken); waker != nil && waker != c.Thread {
			by = fmt.Sprintf(", after %s last woke it", briefly(waker))
			d.add(step(waker, w.Woken, trace.Frame{}, nil, "%s woke %s for the last time",
				briefly(waker), briefly(c.Thread)))
		}
	}
	waited := describe.Duration(c.Time - p.waitingSince(c))
	if wokeInTeardown {
		d.say("it ran during the teardown, and has now waited for %s%s.", waited, by)
	} else {
		d.say("it has waited for %s%s. Nothing has woken it since the teardown began.", waited, by)
	}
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

// tellAwaited says who might have ended a wait that teardown itself makes, and returns those of them that live.
func (p *process) tellAwaited(d *draft, h hang) []*timeline.Thread {
	if h.ending != moving {
		d.Fix = "make sure that the awaited thread signals on every way out, or wait with a time limit."
	}
	if awaited := p.awaited(h.last()); len(awaited) > 0 {
		c := awaited[0]
		who := d.describe(threadsOf(awaited[:1]))
		if len(awaited) > 1 {
			who += fmt.Sprintf(", one of %d,", len(awaited))
		}
		d.say("%s could end the wait, but is blocked too, %s.", who, p.parked(c))
		p.tellLastWakeup(d, c, p.wokeSince(c, h.since))
		d.add(p.waits(c))
		if h.call != nil {
			d.Fix = fmt.Sprintf("before calling %s, stop what it waits for, and close or release what is still open.",
				function(h.call.Function))
		}
		return threadsOf(awaited[:1])
	}
	ended := slices.DeleteFunc(slices.Clone(p.Threads), func(t *timeline.Thread) bool {
		return t.Fate != timeline.Finished || t.IsMain()
	})
	owned := slices.DeleteFunc(slices.Clone(ended), func(t *timeline.Thread) bool { return !p.mayAnswer(t, h.last()) })
	if len(owned) > 0 {
		ended = owned
	}
	slices.SortStableFunc(ended, func(a, b *timeline.Thread) int { return cmp.Compare(b.End, a.End) })
	switch {
	case len(ended) > 0:
		d.say("No thread is left to end the wait. The last to finish: %s.", d.describe(ended[:min(len(ended), 2)]))
		d.add(step(ended[0], ended[0].End, trace.Frame{}, nil, "%s ended", cmp.Or(routine(ended[0]), "the thread")))
	case len(p.captured()) == 1:
		d.say("The process has no other thread to end the wait.")
		d.Fix = "release what teardown waits for before it begins."
	default:
		d.say("No other thread is likely to end the wait.")
	}
	return nil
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
		found := slices.DeleteFunc(slices.Clone(p.captured()), func(c *timeline.ThreadCapture) bool {
			return c == waiter || !blocked(c) || !tied(c)
		})
		if len(found) == 0 {
			continue
		}
		var own, rest []*timeline.ThreadCapture
		for _, c := range found {
			if slices.ContainsFunc(spots(locations(c.Stack)), func(s spot) bool { return s.module().Main }) {
				own = append(own, c)
			} else {
				rest = append(rest, c)
			}
		}
		return append(own, rest...)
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

// describe lists threads in a sentence, and makes parties of those that it names.
func (d *draft) describe(threads []*timeline.Thread) string {
	const shown = 2
	names := make([]string, len(threads))
	for i, t := range threads[:min(len(threads), shown)] {
		names[i] = thread(t)
		d.Parties = append(d.Parties, routine(t))
	}
	return describe.Some(names, shown)
}
