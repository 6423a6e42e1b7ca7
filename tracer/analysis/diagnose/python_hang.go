package diagnose

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// pythonHangs are the hangs that follow from how Python ends, or forks. Each returns nil if a chain is not of its kind.
var pythonHangs = []func(*process, hang) *draft{
	waitForDeadGIL,
	waitHoldingGIL,
	waitForStoppedThread,
	waitInClosedInterpreter,
	threadNeverStops,
	waitForParentsThread,
}

func (p *process) pythonHang(hangs []hang) *draft {
	const maxWeighed = 32
	for _, explain := range pythonHangs {
		for _, h := range hangs[:min(len(hangs), maxWeighed)] {
			if d := explain(p, h); d != nil {
				return d
			}
		}
	}
	return nil
}

func needsGIL(c *timeline.ThreadCapture) bool {
	return c.Wait.Kind == trace.WaitInterpreterLock && blocked(c)
}

// waitForDeadGIL: the thread that finalised the interpreter asks for the GIL again. Finalisation never released that.
func waitForDeadGIL(p *process, h hang) *draft {
	c, f := h.head(), p.finalisation()
	if f == nil || !f.Finished || f.Thread != c.Thread || !p.interpreterDown(f) || c.Wait.Kind == trace.WaitNone {
		return nil
	}
	since := f.End
	if c.Call != nil {
		since = max(since, c.Call.Start)
	}
	if !under(c.Stack, takesGIL) || c.Time-since < settled {
		return nil
	}
	d := p.newHang(h, "dead", c)
	d.Title = "the GIL was asked for after finalisation"
	d.say("%s asks for the GIL, which nothing has released since Py_FinalizeEx returned.", p.stuck(c, h.stopping))
	if c.Call != nil {
		d.add(p.registered(c.Call), ran(c.Call, "%s began", destructor(c.Call)))
		d.identity, d.Parties = []string{"python", "dead", stableCall(c.Call)}, callParties(c.Call)
	}
	d.add(atCapture(c, "still waiting for the GIL"))
	p.tellFinalisation(d)
	d.Fix = interpreterFix(c.Act, f)
	return d
}

// waitHoldingGIL: native code that Python has called waits for a thread, and that one needs the GIL to get any further.
func waitHoldingGIL(p *process, h hang) *draft {
	holder := h.head()
	starved := slices.DeleteFunc(slices.Clone(p.captured()), func(c *timeline.ThreadCapture) bool {
		return !needsGIL(c) || c.Owner != holder.Thread
	})
	if len(starved) == 0 {
		return nil
	}
	var d *draft
	switch {
	case h.ending == cycle && slices.Contains(starved, h.last()):
		d = deadlock(p, h)
	case h.ending == unanswered && len(h.threads) == 1 && h.sign != noSign && holder.Wait.Kind != trace.WaitSyscall &&
		p.hopeless(h):
		d = p.newHang(h, "GIL", holder)
		d.say("%s is blocked %s, and holds the GIL.", p.stuck(holder, h.stopping), p.parked(holder))
		d.say("%s could end that wait, but needs the GIL first.", d.describe(threadsOf(starved)))
		d.add(p.waits(holder), p.waits(starved[0]))
		p.tellStart(d, h)
	default:
		return nil
	}
	if caller := pythonCaller(holder.Stack); caller.location != nil && caller != innermost(holder.Stack) {
		d.say("%s has the GIL because Python called it, from %s.", innermost(holder.Stack).name(),
			aside(caller.name(), position(caller.frame)))
		d.Parties = append(d.Parties, caller.name())
	}
	d.Fix = "release the GIL for the time of the wait, with py::gil_scoped_release or Py_BEGIN_ALLOW_THREADS."
	if p.interpreterClosed() {
		d.Fix = "stop the thread from an atexit function, while it can still get the GIL, " +
			"and release the GIL for the time of the wait."
	}
	return d
}

// newHang starts a draft on a chain that nothing will end, which is told apart from others of its kind by one thread.
func (p *process) newHang(h hang, kind string, telling *timeline.ThreadCapture) *draft {
	d := &draft{claim: certain, identity: hangIdentity(kind, telling)}
	d.Title = "teardown waits for ever"
	d.cite(h.head(), judgement("nothing will end the wait"))
	d.Parties = []string{innermost(telling.Stack).name()}
	return d
}

const stopDaemons = "stop and join the thread before finalisation, from a function registered with atexit."

// waitForStoppedThread: native code joins a thread, or wants a mutex of one, that the closed interpreter has stopped.
func waitForStoppedThread(p *process, h hang) *draft {
	stopped, waiter := h.last().Owner, h.last()
	if n := len(h.threads); h.ending == unanswered && n > 1 {
		stopped, waiter = h.last().Thread, h.threads[n-2]
	} else if h.ending != abandoned {
		return nil
	}
	where := p.stoppedByPython(stopped)
	if where == nil || h.sign == noSign {
		return nil
	}
	d := p.newHang(h, "stopped", waiter)
	d.say("%s is blocked %s.", p.stuck(waiter, h.stopping), p.parked(waiter))
	d.say("%s will never end that wait. It asked for the GIL in %s after Py_FinalizeEx had closed the "+
		"interpreter, which stopped it there.",
		d.describe([]*timeline.Thread{stopped}), lineage(spots(locations(where))))
	d.add(p.started(stopped), p.waits(waiter), step(stopped, stopped.End, innermost(where).frame, where,
		"stopped by Python"))
	p.tellFinalisation(d)
	d.Fix = stopDaemons
	return d
}

// waitInClosedInterpreter: a __del__ or a weakref's callback waits for what only another Python thread could give it.
func waitInClosedInterpreter(p *process, h hang) *draft {
	c := h.head()
	if c.Phase != timeline.InterpreterShutdown || h.ending != unanswered || !waitsOnPythonLock(c) {
		return nil
	}
	if !p.interpreterClosed() || !p.still(c) {
		return nil
	}
	d := p.newHang(h, "closed", c)
	d.say("As Py_FinalizeEx tears the modules down, %s is blocked on %s.", inPython(c), pythonLock(c))
	d.say("By then no other thread can run Python code, so none can end that wait.")
	if daemons := p.daemons(); len(daemons) > 0 {
		d.say("Finalisation stopped %s wherever it was, and released nothing that it held.",
			"the daemon "+d.describe(daemons))
		d.add(p.started(daemons[0]), lastSeen(daemons[0]))
	}
	d.add(p.waits(c))
	p.tellFinalisation(d)
	d.Fix = "do this clean-up in a function registered with atexit or weakref.finalize, " +
		"which runs while daemon threads still do."
	return d
}

// threadNeverStops: Python waits for a thread that is no daemon, and nobody tells that one to stop. Many a
// program does all its work during this wait, so every thread that it waits for has to be seen to get nowhere.
func threadNeverStops(p *process, h hang) *draft {
	if !awaitsThreads(h.head()) || len(h.threads) < 2 || h.ending == cycle {
		return nil
	}
	var awaited []*timeline.ThreadCapture
	for _, c := range p.captured() {
		if c == h.head() || c.Thread.Interpreted == nil || !c.Thread.Interpreted.Awaited {
			continue
		}
		if !p.getsNowhere(c, h) {
			return nil
		}
		awaited = append(awaited, c)
	}
	// The threads of an idle pool are awaited too, but would have stopped.
	first := slices.IndexFunc(awaited, func(c *timeline.ThreadCapture) bool {
		return pythonCaller(c.Stack).location != nil
	})
	if len(awaited) == 0 {
		return nil
	}
	c := awaited[max(first, 0)]
	d := p.newHang(h, "awaited", c)
	d.Title = "Python waits for a thread that never stops"
	d.say("%s waits for every thread that is no daemon.", pythonFinaliser(h.head()))
	who := d.describe([]*timeline.Thread{c.Thread})
	if blocked(c) {
		d.say("%s is one, and is blocked in %s %s.", who, inPython(c), p.parked(c))
		d.add(p.waits(c))
	} else {
		d.say("%s is one, and has done little but sleep and go round in %s for %s.", who, inPython(c),
			describe.Duration(c.Time-h.since))
		d.add(step(c.Thread, c.Time, innermost(c.Stack).frame, c.Stack, "still looping"))
	}
	d.say("Nothing tells it to stop.")
	d.add(p.started(c.Thread))
	p.tellFinalisation(d)
	d.Meanwhile = p.meanwhile(h.head().Thread, c.Thread)
	d.Fix = "tell the thread to stop before the main module ends, or start it with daemon=True. " +
		"An atexit function runs only after this wait."
	return d
}

// getsNowhere reports an awaited thread that is blocked for good or, at a time-out, idles in a loop
// that has no end of its own.
func (p *process) getsNowhere(c *timeline.ThreadCapture, h hang) bool {
	own := hang{p.follow(c), h.stopping}
	last, timedOut := own.last(), p.end.Reason == trace.CaptureTimeout
	if own.ending == unanswered {
		return waitsOnPythonLock(last) && p.stalled(own) && (timedOut || !p.helpAtHand(own))
	}
	times := last.Thread.Times(h.since, last.Time)
	idles := last.Time-h.since >= 2*settled && 4*times[trace.OnCPU] < times.Sum() && sleptAgain(last, h)
	known := last.Thread.Interpreted
	return timedOut && own.ending == moving && idles && known != nil && !known.Iterating
}

// sleptAgain reports a thread that has woken since a teardown began, and has gone back to sleep.
func sleptAgain(c *timeline.ThreadCapture, h hang) bool {
	const nap = settled / 8
	wokeAfterNap := func(s timeline.Span) bool {
		return s.State == trace.Blocked && s.End-s.Start >= nap && s.End > h.since+nap && s.End < c.Time-nap
	}
	return keepsWaking(c, h.since) || slices.ContainsFunc(c.Thread.States, wokeAfterNap)
}

// waitForParentsThread: a forked child waits on one of threading's locks, which only a thread of the parent
// could release. An idle worker waits on a pipe, on a semaphore that it shares with others, or on an event that
// a signal's handler sets.
func waitForParentsThread(p *process, h hang) *draft {
	c := h.last()
	if len(p.Lost) == 0 || h.ending != unanswered || !waitsOnPythonLock(c) || !p.hopeless(h) {
		return nil
	}
	inLibrary := timeline.InPython(c.Stack, "queue.py", "get") || timeline.InPython(c.Stack, "threading.py", "wait")
	awaitsWork := timeline.InPython(c.Stack, "_base.py", "result") || timeline.InPython(c.Stack, "queue.py", "join")
	if h.sign == noSign && (inLibrary && !awaitsWork || len(p.captured()) > 1) {
		return nil
	}
	d := p.newHang(h, "forked", c)
	d.Title = "a forked worker waits for a thread of its parent"
	d.say("%s is blocked on %s, in a forked child.", inPython(c), pythonLock(c))
	d.say("A fork copies no thread but its caller, so what could end that wait, %s, exists only in the parent.",
		d.describe(p.Lost))
	d.add(p.started(p.Lost[0]), p.waits(c))
	p.tellFork(d)
	d.Fix = `use the start method "spawn" or "forkserver", or make the lock or the pool anew in the child, ` +
		"from os.register_at_fork."
	return d
}
