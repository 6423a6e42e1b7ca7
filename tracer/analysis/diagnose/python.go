package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Py_Finalize has three steps. It waits for the threads that are no daemons, calls the atexit functions,
// and then closes the interpreter and tears its modules down. From the close on, any other thread that asks
// for the GIL is ended on the spot by pthread_exit or, from 3.14, put to sleep for ever. This file has what
// the rules on Python's bugs share.

// finalisation returns the latest call of Py_Finalize, or nil.
func (p *process) finalisation() *timeline.ShutdownCall {
	for _, c := range slices.Backward(p.Shutdowns) {
		if c.Kind == trace.ShutdownInterpreter {
			return c
		}
	}
	return nil
}

// interpreterState returns the state of the interpreter at the last capture, or nil if that could not be read.
func (p *process) interpreterState() *trace.InterpreterState {
	if p.end == nil {
		return nil
	}
	return firstOf(evidenceOf[*trace.InterpreterState](p, p.end.Thread))
}

// interpreterClosed reports that no thread but the finalising one could run Python code at the last capture.
func (p *process) interpreterClosed() bool {
	state := p.interpreterState()
	return state != nil && state.Closed
}

// interpreterDown reports that a finalisation had got past the steps in which the program still runs as usual.
func (p *process) interpreterDown(c *timeline.ShutdownCall) bool {
	if state := p.interpreterState(); state != nil {
		return state.Closed
	}
	return c.Finished && !p.restarted(c)
}

// pythonTeardown returns which of Python's teardowns a captured thread is in.
func pythonTeardown(c *timeline.ThreadCapture) stage {
	switch {
	case c.Phase == timeline.InterpreterShutdown:
		return stageFinalize
	case c.Phase == timeline.Shutdown && (awaitsThreads(c) || inWorkerExit(c)):
		return stageWorkerExit
	case timeline.InPython(c.Stack, "multiprocessing/pool.py", "_terminate_pool"):
		return stagePoolTerminate
	}
	return noStage
}

func inWorkerExit(c *timeline.ThreadCapture) bool {
	return timeline.InPython(c.Stack, "multiprocessing/util.py", "_exit_function")
}

// executorShutdown returns the frame in which a thread is shutting a ThreadPoolExecutor down, or zero.
func executorShutdown(c *timeline.ThreadCapture) spot {
	return find(allFrames(c.Stack), func(s spot) bool {
		return s.frame.Function == "shutdown" && strings.HasSuffix(s.frame.File, "/concurrent/futures/thread.py")
	})
}

func awaitsThreads(c *timeline.ThreadCapture) bool {
	return timeline.InPython(c.Stack, "threading.py", "_shutdown")
}

var takesGIL = oneOf(
	"take_gil", "PyEval_AcquireThread", "PyEval_RestoreThread", "PyGILState_Ensure",
	"_PyThreadState_Attach", "_PyEval_EvalFrameDefault",
)

// stoppedByPython returns the stack on which a closed interpreter stopped a thread, or nil.
func (p *process) stoppedByPython(t *timeline.Thread) *trace.Stack {
	if t == nil || t.IsMain() {
		return nil
	}
	c := p.end.Of(t)
	if f := p.finalisation(); t.Quit != nil && f != nil && t.Quit.Time >= f.Time && under(t.Quit.Stack, takesGIL) {
		return t.Quit.Stack
	}
	if c != nil && c.Wait.Syscall == "pause" && p.interpreterClosed() && under(c.Stack, takesGIL) {
		return c.Stack
	}
	return nil
}

// daemons returns the threads that were still running Python code when the interpreter
// closed. Those that were at work in the program's own code come before those that were idle.
func (p *process) daemons() []*timeline.Thread {
	var busy, idle []*timeline.Thread
	for _, t := range p.Threads {
		known, leftByItself := t.Interpreted, t.Fate == timeline.Finished && p.stoppedByPython(t) == nil
		switch {
		case known == nil || known.Awaited || leftByItself:
		case timeline.InPython(known.Stack, "threading.py", "wait"):
			idle = append(idle, t)
		default:
			busy = append(busy, t)
		}
	}
	return append(busy, idle...)
}

// pythonCaller returns the innermost Python frame of the program's own on a stack, or zero.
func pythonCaller(s *trace.Stack) spot {
	return find(spots(locations(s)), func(s spot) bool { return s.location.Interpreted })
}

// waitsOnPythonLock reports a wait in the interpreter's own lock, on which
// threading builds Lock, Condition, Event and the queues. It records no owner.
func waitsOnPythonLock(c *timeline.ThreadCapture) bool {
	all := locations(c.Stack)
	i := slices.IndexFunc(all, func(l *trace.Location) bool { return !system(l) })
	if i < 0 || c.Wait.Kind != trace.WaitSemaphore && c.Wait.Kind != trace.WaitCondition {
		return false
	}
	python := slices.IndexFunc(all, func(l *trace.Location) bool { return l.Interpreted })
	foreign := func(l *trace.Location) bool { return l.Module != all[python].Module }
	return python >= i && !slices.ContainsFunc(all[i:python], foreign)
}

// isInterpreterDetail reports an interpreter's native frame that says nothing. The function by which
// native code entered it does.
func isInterpreterDetail(l *trace.Location, callers []*trace.Location) bool {
	if !l.Background() {
		return false
	}
	entered := len(callers) > 0 && moduleOf(callers[0]) != nil && callers[0].Module != l.Module &&
		!callers[0].Background() && !callers[0].Interpreted
	return !entered || !strings.HasPrefix(strings.TrimPrefix(l.Symbol(), "_"), "Py")
}

// pythonIdentity tells a hang apart from others of its kind by one thread.
func pythonIdentity(kind string, c *timeline.ThreadCapture) []string {
	return []string{"python", kind, cmp.Or(stableName(routine(c.Thread)), innermost(c.Stack).stable())}
}
