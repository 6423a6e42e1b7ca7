package diagnose

import (
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A thread that keeps waking is never blocked for good, and is most often just slow.
// This file has the three ways in which such a thread is known to be getting nowhere.

// pollsInVain reports that the last thread of a chain keeps going round a loop that only another thread
// can end, and that none will.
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
		// Where the word is no variable, any thread may know it. One that a joined thread
		// watches is the joiner's to set.
		if head == last {
			return polls[0].Data.Variable == nil || p.mayAnswer(c.Thread, last)
		}
		return p.maySet(c.Thread, polls)
	})
}

// maySet reports a thread whose code can change one of the very words that a loop watches.
func (p *process) maySet(t *timeline.Thread, polls []*trace.Poll) bool {
	for _, u := range evidenceOf[*trace.Use](p, t) {
		watched := slices.ContainsFunc(polls, func(poll *trace.Poll) bool { return poll.Data.Addr == u.Data.Addr })
		if watched && u.Route == trace.RouteCode {
			return true
		}
	}
	return false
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
	return !slices.ContainsFunc(p.captured(), func(c *timeline.ThreadCapture) bool {
		return c.Wait.Kind == trace.WaitNone && inPython(c)
	})
}

func wantsGIL(c *timeline.ThreadCapture) bool {
	takes := oneOf("take_gil", "PyEval_AcquireThread", "PyEval_RestoreThread", "PyGILState_Ensure")
	return c.Wait.Kind == trace.WaitCondition && under(c.Stack, takes)
}

// idlesInLibrary reports a library's shutdown that waits for a thread of its own, which does nothing but
// time out and wait again. That is how a library waits for the program to give something back.
// Its loop is too deep in other code to be read. The program's own loops are read, and may well be counting.
func (p *process) idlesInLibrary(h hang) bool {
	last := h.last()
	if h.call == nil || len(h.threads) == 1 {
		return false
	}
	// A thread that polls for input may be getting some, so that counts only once the command's time has run out.
	// A poll of no descriptor is a sleep, and an interpreter's threads run the program's own loops.
	polls := last.Wait.Timed && hasEvidence[*trace.Source](p, last.Thread)
	tooLate := p.end.Reason == trace.CaptureTimeout && h.call.Kind != trace.ShutdownInterpreter
	if last.Wait.Kind != trace.WaitCondition && (!polls || !tooLate) {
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
