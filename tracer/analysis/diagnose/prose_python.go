package diagnose

import (
	"cmp"
	"fmt"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

const stopDaemons = "stop and join the thread before finalisation, from a function registered with atexit."

func (f endedDaemon) tell(w *wording) {
	t, user := w.victim.Thread, firstOf(f.users)
	w.Title, w.Fix = "Python ended a daemon thread inside native code", stopDaemons
	w.say("%s asked for the GIL in %s after Py_FinalizeEx had closed the interpreter.",
		thread(t), cmp.Or(lineage(f.users), "native code"))
	w.say("Python ends such a thread with pthread_exit, whose unwinding cannot pass a destructor, "+
		"a noexcept function or a catch (...). %s", w.died())
	w.add(w.started(t), lastSeen(t), step(t, t.Quit.Time, user.frame, f.where, "Python called pthread_exit"))
	w.name(user.name())
	w.tellFinalisation()
}

func (f busyStream) tell(w *wording) {
	w.Title = "Python stopped a daemon thread in the middle of a read or a write"
	w.say("Py_FinalizeEx stopped the daemon %s, and then could not get the lock of a file that was in use there. %s",
		w.list(f.daemons...), w.died())
	w.add(w.started(f.daemons[0]), lastSeen(f.daemons[0]))
	w.tellFinalisation()
	w.Fix = stopDaemons + " If it must block on a file, use os.read and os.write."
}

func (f lateCallback) tell(w *wording) {
	w.Title = "a Python callback was called after finalisation"
	w.say("%s called a Python callback after Py_FinalizeEx had begun to free the callbacks and the interpreter. %s",
		w.victimAmong(f.users), w.died())
	w.add(w.started(w.victim.Thread))
	w.name(f.users[0].name(), f.users[0].module().Name())
	w.tellFinalisation()
	w.Fix = "have the library stop and drop the callback before finalisation, from a function registered with atexit."
}

func (f deadGIL) tell(w *wording) {
	c := f.head()
	if c.Call == nil {
		w.tellEndless(c)
	}
	w.Title, w.Fix = "the GIL was asked for after finalisation", interpreterFix(c.Act, w.finalisation())
	w.say("%s asks for the GIL, which nothing has released since Py_FinalizeEx returned.", w.stuck(c, f.stopping))
	w.add(w.registered(c.Call), entered(c.Call), atCapture(c, "still waiting for the GIL"))
	w.name(callParties(c.Call)...)
	w.tellFinalisation()
}

func (f heldGIL) tell(w *wording) {
	holder := f.head()
	if f.cycle != nil {
		f.cycle.tell(w)
	} else {
		w.tellEndless(holder)
		w.say("%s is blocked %s, and holds the GIL.", w.stuck(holder, f.stopping), w.parked(holder))
		w.say("%s could end that wait, but needs the GIL first.", w.list(threadsOf(f.starved)...))
		w.add(w.waits(holder), w.waits(f.starved[0]))
		w.tellStart(f.hang)
	}
	if caller := pythonCaller(holder.Stack); caller.location != nil && caller != innermost(holder.Stack) {
		w.say("%s has the GIL because Python called it, from %s.",
			innermost(holder.Stack).name(), aside(caller.name(), position(caller.frame)))
		w.name(caller.name())
	}
	w.Fix = "release the GIL for the time of the wait, with py::gil_scoped_release or Py_BEGIN_ALLOW_THREADS."
	if w.interpreterClosed() {
		w.Fix = "stop the thread from an atexit function, while it can still get the GIL, " +
			"and release the GIL for the time of the wait."
	}
}

func (f stoppedThread) tell(w *wording) {
	t := f.stopped
	w.tellEndless(f.waiter)
	w.say("%s is blocked %s.", w.stuck(f.waiter, f.stopping), w.parked(f.waiter))
	w.say("%s will never end that wait. It asked for the GIL in %s after Py_FinalizeEx had closed the "+
		"interpreter, which stopped it there.", w.list(t), lineage(spots(locations(f.where))))
	w.add(w.started(t), w.waits(f.waiter), step(t, t.End, innermost(f.where).frame, f.where, "stopped by Python"))
	w.tellFinalisation()
	w.Fix = stopDaemons
}

func (f closedInterpreter) tell(w *wording) {
	c := f.waiter
	w.tellEndless(c)
	w.say("As Py_FinalizeEx tears the modules down, %s is blocked on %s.", inPython(c), pythonLock(c))
	w.say("By then no other thread can run Python code, so none can end that wait.")
	if len(f.daemons) > 0 {
		w.say("Finalisation stopped the daemon %s wherever it was, and released nothing that it held.", w.list(f.daemons...))
		w.add(w.started(f.daemons[0]), lastSeen(f.daemons[0]))
	}
	w.add(w.waits(c))
	w.tellFinalisation()
	w.Fix = "do this clean-up in a function registered with atexit or weakref.finalize, " +
		"which runs while daemon threads still do."
}

func (f unstoppedThread) tell(w *wording) {
	c, finaliser := f.awaited, "the worker's clean-up"
	if f.head().Phase == timeline.InterpreterShutdown {
		finaliser = "Py_FinalizeEx"
	}
	w.tellEndless(c)
	w.Title = "Python waits for a thread that never stops"
	w.say("%s waits for every thread that is no daemon.", finaliser)
	if blocked(c) {
		w.say("%s is one, and is blocked in %s %s.", w.list(c.Thread), inPython(c), w.parked(c))
		w.add(w.waits(c))
	} else {
		w.say("%s is one, and has done little but sleep and go round in %s for %s.",
			w.list(c.Thread), inPython(c), describe.Duration(c.Time-f.since))
		w.add(atCapture(c, "still looping"))
	}
	w.say("Nothing tells it to stop.")
	w.add(w.started(c.Thread))
	w.tellFinalisation()
	w.Meanwhile = w.meanwhile(f.head().Thread, c.Thread)
	w.Fix = "tell the thread to stop before the main module ends, or start it with daemon=True. " +
		"An atexit function runs only after this wait."
}

func (f forkedWaiter) tell(w *wording) {
	w.tellEndless(f.waiter)
	w.Title = "a forked worker waits for a thread of its parent"
	w.say("%s is blocked on %s, in a forked child.", inPython(f.waiter), pythonLock(f.waiter))
	w.say("A fork copies no thread but its caller, so what could end that wait, %s, exists only in the parent.",
		w.list(w.Lost...))
	w.add(w.started(w.Lost[0]), w.waits(f.waiter))
	w.tellFork()
	w.Fix = `use the start method "spawn" or "forkserver", or make the lock or the pool anew in the child, ` +
		"from os.register_at_fork."
}

func (f orphanedLock) tell(w *wording) {
	head, last := f.head(), f.last()
	w.tellEndless(last)
	who := thread(last.Thread)
	if last != head {
		w.say("%s is blocked in %s, %s.", w.stuck(head, f.stopping), inPython(head), w.parked(head))
		w.add(w.waits(head))
	} else if f.stage != noStage {
		who += ", which is " + stageNames[f.stage] + ","
	}
	w.say("%s is blocked in %s on a lock or an event of multiprocessing.", who, inPython(last))
	w.say("Every process of the command is blocked or has ended, and one that ends does not release such a lock.")
	w.add(w.started(last.Thread), w.waits(last))
	w.tellStart(f.hang)
	w.Fix = "let no worker be killed or call os._exit while it holds the lock, or wait for it with a time limit."
}

// tellFinalisation names Py_Finalize, and adds the step of its call if that was seen.
func (w *wording) tellFinalisation() {
	w.add(w.shutdownStep(w.finalisation()))
	w.name("Py_FinalizeEx")
}

// lastSeen is the step on where a thread was in its Python code as finalisation began.
func lastSeen(t *timeline.Thread) trace.Step {
	if t.Interpreted == nil || innermost(t.Interpreted.Stack).location == nil {
		return trace.Step{}
	}
	seen := t.Interpreted
	return step(t, seen.Time, innermost(seen.Stack).frame, seen.Stack, "still running %s",
		lineage(spots(locations(seen.Stack))))
}

// inPython names what a captured thread's own code is doing, with the line: "flush (store.py:9), under __del__".
func inPython(c *timeline.ThreadCapture) string {
	own := spots(inner(c.Stack))
	if len(own) == 0 {
		return "Python's library"
	}
	text := aside(own[0].name(), position(own[0].frame))
	if outer := own[len(own)-1]; outer.name() != own[0].name() && outer.name() != routine(c.Thread) {
		text += fmt.Sprintf(", under %s,", outer.name())
	}
	return text
}

// interpreterFix picks the remedy by where the late use came from.
func interpreterFix(use timeline.Act, finalisation *timeline.ShutdownCall) string {
	if use.Call == nil && use.Thread == finalisation.Thread {
		return "release Python objects before finalisation: declare them after py::scoped_interpreter, " +
			"or in a scope that ends first."
	}
	if use.Call != nil {
		return "release Python objects before finalisation, from a function registered with Python's atexit, " +
			"or never release them."
	}
	return "stop and join the thread before finalisation, from a function registered with Python's atexit if " +
		"Python ends the program."
}
