package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// This file tells a hang: who waits for whom, and where its teardown began.

const hangTitle = "teardown waits for ever"

var stageNames = map[stage]string{
	stageTLS:           "destroying its thread_local objects",
	stageKeys:          "running its key destructors",
	stageExit:          "running the exit handlers",
	stageELF:           "running the ELF destructors",
	stageDlclose:       "in dlclose",
	stagePthreadExit:   "in pthread_exit",
	stageFinalize:      "in Py_Finalize",
	stageWorkerExit:    "cleaning up before os._exit",
	stagePoolTerminate: "in Pool.terminate",
}

func (f *deadlock) tell(w *wording) {
	const shown = 4
	w.Title = hangTitle
	if f.sign == noSign {
		w.Title = "a thread waits for ever"
	}
	for i, c := range f.threads {
		if i < shown || c == f.last() {
			w.tellWait(f.hang, c)
		}
	}
	w.tellStart(f.hang)
	if destroysCondition(f.last()) {
		w.Fix = "wake and join the waiting threads before the condition variable is destroyed, or never destroy it."
	}
	if f.cause != nil {
		f.cause.tell(w)
	}
	w.Meanwhile = w.meanwhile(append(threadsOf(f.threads), f.others...)...)
}

// tellWait adds the sentence and the step on one thread of a chain.
func (w *wording) tellWait(h hang, c *timeline.ThreadCapture) {
	who := w.stuck(c, stopping{})
	if c == h.head() {
		who = w.stuck(c, h.stopping)
	}
	w.name(slices.Concat(callParties(c.Call), dataParties(c.Wait.On))...)
	w.name(routine(c.Thread), innermost(c.Stack).name())
	if c == h.last() && h.ending == moving {
		w.tellLoop(who, c)
		return
	}
	holder := ""
	switch {
	case c.Wait.Kind == trace.WaitJoin:
	case c.Owner == c.Thread:
		holder = ", which it holds itself"
	case w.end.Of(c.Owner) != nil:
		holder = fmt.Sprintf(", which %s holds", briefly(c.Owner))
	}
	w.say("%s is blocked %s%s.", who, w.parked(c), holder)
	w.add(w.waits(c))
	if handler, interrupted, ok := signalHandler(c.Stack); ok && c.Call == nil && handler.location != nil {
		w.say("it is inside the signal handler %s, which interrupted %s.",
			handler.name(), cmp.Or(interrupted.placed(), "libc"))
	}
}

// tellLoop adds a thread that keeps waking, and gets nowhere.
func (w *wording) tellLoop(who string, c *timeline.ThreadCapture) {
	polls := evidenceOf[*trace.Poll](w.process, c.Thread)
	where := innermost(c.Stack)
	var watched []trace.Pointer
	for _, poll := range polls {
		where = innermostOf(from(locations(c.Stack), poll.Frame)...)
		watched = append(watched, poll.Data)
		w.name(dataParties(poll.Data)...)
	}
	w.Fix = "tell the thread to stop before waiting for it."
	switch names := w.names(watched); {
	case wantsGIL(c):
		w.say("%s needs Python's global interpreter lock. The thread that waits for it was called by Python, "+
			"and so holds that lock.", who)
		w.Fix = "release the interpreter's lock for the time of the join."
	case len(polls) == 0:
		w.say("%s does nothing but wait %s, time out and wait again, "+
			"as if the library still counted something as in use.", who, w.parked(c))
		w.Fix = "release everything that the library has handed out before shutting it down."
	case len(names) > 0:
		w.say("%s goes round a loop that waits for %s to change, and nothing changes it.", who, describe.Some(names, 2))
	default:
		w.say("%s goes round a loop that it cannot end by itself.", who)
	}
	w.add(w.started(c.Thread),
		step(c.Thread, c.Time, where.frame, c.Stack, "%s was still looping", cmp.Or(where.name(), "it")))
	w.name(where.name())
}

// stuck names a thread of a chain by where it is stuck: "exit handler drain_queue (main.c:20) on the main thread".
func (w *wording) stuck(c *timeline.ThreadCapture, s stopping) string {
	own := spots(inner(c.Stack))
	switch {
	case c.Call != nil:
		return fmt.Sprintf("%s on %s", introduce(c.Call), thread(c.Thread))
	case s.call != nil && len(w.callers(s.call)) > 0:
		return fmt.Sprintf("%s, called by %s on %s,", function(s.call.Function), w.shutter(s.call), thread(c.Thread))
	case s.call != nil:
		return fmt.Sprintf("%s on %s", function(s.call.Function), thread(c.Thread))
	case s.function.location != nil && s.function.name() != "main":
		return fmt.Sprintf("%s on %s", s.function.placed(), thread(c.Thread))
	case s.sign == afterSignal:
		return fmt.Sprintf("%s after %s, %s",
			describe.Duration(c.Time-s.since), trace.SignalName(w.Stop.Number), thread(c.Thread))
	case s.sign == inDestructor:
		return "a destructor on " + thread(c.Thread)
	case s.stage == noStage:
		return thread(c.Thread)
	case len(own) > 0 && own[len(own)-1].name() != routine(c.Thread):
		return fmt.Sprintf("%s, which is %s and has called %s,",
			thread(c.Thread), stageNames[s.stage], own[len(own)-1].placed())
	}
	return fmt.Sprintf("%s, which is %s,", thread(c.Thread), stageNames[s.stage])
}

// tellStart adds the steps that began the teardown.
func (w *wording) tellStart(h hang) {
	head := h.head()
	switch exit := find(w.Exits, func(e *timeline.Exit) bool { return e.Thread == head.Thread }); {
	case head.Call != nil:
		w.add(w.began(head.Call))
	case exit != nil:
		w.add(w.exiting(exit))
	case h.call != nil:
		w.add(w.shutdownStep(h.call))
		w.name(h.call.Function.Symbol())
	}
	w.name(h.function.frame.Function)
	if h.sign != noSign {
		w.add(w.stopStep())
	}
}

// tellEndless starts the text of a hang with the function that one of its threads is in.
func (w *wording) tellEndless(c *timeline.ThreadCapture) {
	w.Title = hangTitle
	w.name(innermost(c.Stack).name())
}

func (f slowTeardown) tell(w *wording) {
	head, last := f.head(), f.last()
	w.Title = "teardown was still under way at the time-out"
	w.say("%s was %s.", thread(head.Thread), doing(head))
	w.add(stillDoing(head))
	if last != head {
		w.say("It was waiting for %s, which was %s.", thread(last.Thread), doing(last))
		w.add(stillDoing(last))
	}
	w.say("That may yet have ended, so it is no deadlock that the trace can show.")
	w.Meanwhile = w.meanwhile(head.Thread, last.Thread)
	w.Fix = "if a longer time-out ends the same way, check that the thread is told to stop."
	w.name(append(callParties(head.Call), innermost(head.Stack).name(), routine(last.Thread))...)
	w.tellStart(f.hang)
}

func (f stuckChild) tell(w *wording) {
	child := &wording{process: f.child}
	w.tellEndless(f.last())
	w.Title = "teardown waits for a child process that never ends"
	w.say("%s waits for a child process to end.", w.stuck(f.head(), f.stopping))
	where := ""
	if f.where.location != nil {
		where = ", in " + f.where.placed()
	}
	w.say("The child, %s, is blocked %s%s.", introduced(f.child), child.parked(f.stuck), where)
	w.Fix = "tell the child to stop before waiting for it. If it reads a pipe, " +
		"close every copy of the other end, its own too."
	var holders []string
	for _, peer := range f.peers {
		holders = append(holders, introduced(peer))
	}
	if len(holders) > 0 {
		w.say("The other end of that pipe is still open in %s.", describe.Some(holders, 3))
		w.Fix = "drain or close the pipe before the wait, and make it with O_CLOEXEC, so that no other child inherits an end."
	}
	w.say("Every other process of the command is blocked too.")
	w.add(noted(f.child.ParentThread, f.child.Start, "process %d was started", f.child.PID), w.waits(f.last()))
	w.tellStart(f.hang)
	w.name(f.where.frame.Function, f.child.Name())
	if inWorkerExit(f.last()) {
		w.Fix = "tell the worker to stop before the main module ends, or start it with daemon=True."
	}
}

func introduced(p *process) string { return fmt.Sprintf("process %d (%s)", p.PID, short(p.Name())) }

func (f parkedJVM) tell(w *wording) {
	w.Title = hangTitle
	if c := f.destroying; c != nil {
		w.say("Java's main has returned, and DestroyJavaVM waits for the threads that are no daemons and for the " +
			"shutdown hooks.")
		w.add(step(c.Thread, w.waitingSince(c), trace.Frame{}, c.Stack, "DestroyJavaVM began to wait"))
	} else {
		w.say("The JVM has not ended %s after SIGTERM.", describe.Duration(w.end.Time-w.Stop.Time))
	}
	var names []string
	for _, c := range f.parked {
		names = append(names, briefly(c.Thread))
		w.name(c.Thread.Name)
	}
	w.say("Every Java thread of the program is parked with no time limit, so none can wake another: %s.",
		describe.Some(names, 3))
	c := f.parked[0]
	w.add(w.stopStep(), step(c.Thread, w.waitingSince(c), trace.Frame{}, c.Stack, "%s parked", briefly(c.Thread)))
	w.Fix = "shut each executor down, or make its threads daemons. jstack shows their Java frames."
}
