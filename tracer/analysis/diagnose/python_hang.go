package diagnose

import (
	"cmp"
	"slices"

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

// deadGIL is the thread that finalised the interpreter, asking for the GIL again. Finalisation never released that.
type deadGIL struct{ hang }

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
	if c.Call != nil {
		return h.endless(deadGIL{h}, "python", "dead", stableCall(c.Call))
	}
	return h.endless(deadGIL{h}, pythonIdentity("dead", c)...)
}

// heldGIL is native code that Python has called, waiting for a thread that needs the GIL to get any further.
type heldGIL struct {
	hang
	starved []*timeline.ThreadCapture
	// cycle is the deadlock that the waits make if each has an owner, or nil.
	cycle fact
}

func waitHoldingGIL(p *process, h hang) *draft {
	holder := h.head()
	starved := filter(p.captured(), func(c *timeline.ThreadCapture) bool {
		return needsGIL(c) && c.Owner == holder.Thread
	})
	switch {
	case len(starved) == 0:
	case h.ending == cycle && slices.Contains(starved, h.last()):
		d := p.deadlocked(h)
		d.fact = heldGIL{h, starved, d.fact}
		return d
	case h.ending == unanswered && len(h.threads) == 1 && h.sign != noSign && holder.Wait.Kind != trace.WaitSyscall &&
		p.hopeless(h):
		return h.endless(heldGIL{h, starved, nil}, pythonIdentity("GIL", holder)...)
	}
	return nil
}

// stoppedThread is a thread that the closed interpreter has stopped, and that native code joins or wants a mutex of.
type stoppedThread struct {
	hang
	waiter  *timeline.ThreadCapture
	stopped *timeline.Thread
	where   *trace.Stack
}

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
	return h.endless(stoppedThread{h, waiter, stopped, where}, pythonIdentity("stopped", waiter)...)
}

// closedInterpreter is a __del__ or a weakref's callback that waits for what only another Python thread could give it.
type closedInterpreter struct {
	waiter  *timeline.ThreadCapture
	daemons []*timeline.Thread
}

func waitInClosedInterpreter(p *process, h hang) *draft {
	c := h.head()
	if c.Phase != timeline.InterpreterShutdown || h.ending != unanswered || !waitsOnPythonLock(c) {
		return nil
	}
	if !p.interpreterClosed() || !p.still(c) {
		return nil
	}
	return h.endless(closedInterpreter{c, p.daemons()}, pythonIdentity("closed", c)...)
}

// unstoppedThread is a thread that is no daemon, and that holds up the end of Python.
type unstoppedThread struct {
	hang
	awaited *timeline.ThreadCapture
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
	if len(awaited) == 0 {
		return nil
	}
	// The threads of an idle pool are awaited too, but would have stopped.
	atWork := func(c *timeline.ThreadCapture) bool { return pythonCaller(c.Stack).location != nil }
	c := cmp.Or(find(awaited, atWork), awaited[0])
	return h.endless(unstoppedThread{h, c}, pythonIdentity("awaited", c)...)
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

// forkedWaiter is a wait for a Python thread that a fork left behind.
type forkedWaiter struct{ waiter *timeline.ThreadCapture }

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
	return h.endless(forkedWaiter{c}, pythonIdentity("forked", c)...)
}
