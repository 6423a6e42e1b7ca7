package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// This file tells why the last thread of a hang cannot go on.

func (f lockInFreedBlock) tell(w *wording) {
	w.say("That lock is in memory which %s had freed, so it only looks taken.", introduce(f.destructor))
	w.add(completed(f.destructor))
	w.Fix = "keep the lock's object alive until its last user is done, or never destroy it."
}

func (h waitCycle) tell(w *wording) {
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
		w.Fix = "a signal can come while any lock is held. Have its handler only set a flag, or take it with sigwait."
	case ownLock && h.stage != noStage:
		w.Fix = "release the lock before calling exit, or do not take it in teardown."
	case ownLock:
		w.Fix = "release the lock before making a call that can come back for it."
	case waitsFor(trace.WaitLoaderLock):
		w.Fix = "stop and join the thread before dlclose: a library's destructors run under the loader's lock."
	case waitsFor(trace.WaitJoin):
		w.Fix = "release the lock before the join."
	default:
		w.Fix = "take the locks in one order, or stop the other thread before teardown begins."
	}
	if len(h.threads) > 1 {
		w.say("None of them can go on.")
	}
}

func (f absentOwner) tell(w *wording) {
	role, gone := "Its owner", f.waiter.Owner
	if f.waiter.Wait.Kind == trace.WaitJoin {
		role = "That thread"
	}
	w.Fix = "release the lock on every way out of the thread, with pthread_cleanup_push or a guard object."
	if gone == nil {
		w.say("%s, with id %d, no longer exists: it ended, or a fork left it behind.", role, f.waiter.Wait.Owner)
		return
	}
	ended := noted(gone, gone.End, "%s ended, holding the lock", cmp.Or(routine(gone), "the thread"))
	switch {
	case gone.Process != w.Process:
		w.say("%s, %s, exists only in the parent: a fork copies no thread but its caller.", role, thread(gone))
		w.tellFork()
	case gone.Cancelled != nil:
		w.say("%s, %s, was cancelled and ended without releasing it.", role, thread(gone))
		w.add(w.did(*gone.Cancelled, "cancelled %s", briefly(gone)), ended)
	default:
		w.say("%s, %s, ended without releasing it.", role, thread(gone))
		w.add(ended)
	}
	w.add(w.started(gone))
	w.name(routine(gone))
}

func (w *wording) tellFork() {
	w.add(noted(w.ParentThread, w.Start, "process %d was forked", w.PID))
	w.Fix = "end the child with _exit, or reset the state in a pthread_atfork handler."
}

func (f occupiedCondition) tell(w *wording) {
	w.say("pthread_cond_destroy waits for every waiter to leave, and nothing wakes %s.", w.list(threadsOf(f.waiters)...))
	w.add(w.waits(f.waiters[0]))
}

func (f leftInParent) tell(w *wording) {
	w.say("This process is a forked child, and what could end the wait, %s, exists only in the parent.", w.list(w.Lost...))
	w.tellFork()
	if f.sign == noSign {
		w.Fix = "fork before any thread is started, or have the child exec."
	}
}

func (unheededSignal) tell(w *wording) {
	w.say("The signal did not make it leave that wait, and nothing else in the process is at work.")
	w.Fix = "have the handler wake the wait, as by writing to a pipe that it watches, or install it without SA_RESTART."
}

// tell says which half of stopping a thread was left out: setting the flag that its loop tests, or waking it.
func (f unwoken) tell(w *wording) {
	last := f.sleeper
	w.tellLastWakeup(last, f.woke)
	w.add(w.started(last.Thread))
	if f.stopper.Wait.Kind != trace.WaitJoin {
		w.Fix = "release the lock before blocking, or do not take it in teardown."
		return
	}

	if last.Wait.Kind == trace.WaitMutex {
		w.say("No thread is known to hold that mutex, so it may have been freed or overwritten.")
		w.Fix = "keep the lock's object alive until its last user has been joined. --prove shows who freed it."
		return
	}

	sets, flag := len(f.set) > 0, cmp.Or(describe.Some(w.names(f.set), 2), "its stop flag")
	tested, signalled := w.names(f.tested), w.names(f.signalled)

	w.Fix = "wake the thread after telling it to stop, and before joining it."
	if last.Wait.Kind == trace.WaitSyscall {
		w.Fix = "before joining the thread, end its wait: write to a pipe or eventfd that it watches, " +
			"close the other end, or shut the socket down."
	}
	switch {
	case timeline.InPython(last.Stack, "multiprocessing/queues.py", "_feed"):
		w.say("It feeds a multiprocessing.Queue, whose pipe is full because nobody takes the items out.")
		w.Fix = "empty the queue before the end, or call its cancel_join_thread if what is left in it may be lost."
	case executorShutdown(f.stopper).location != nil:
		w.say("The executor waits for every task that has begun, and cancelling a future does not end %s.", inPython(last))
		w.Fix = "end the task's wait before the executor is shut down, or give it a time limit."
	case !sets && f.ownPipe:
		w.say("The other end of the pipe is still open in this very process.")
	case !sets && last.Wait.Kind == trace.WaitSyscall:
		// What such a loop tests is mostly what the kernel has told it, and no flag.
	case sets && f.woke:
		w.say("Teardown sets %s, but the thread went back to waiting.", flag)
		w.Fix = "test the stop flag, under the lock, before every wait."
	case sets && f.signalsIt:
		w.say("The wake-up was lost: teardown sets %s and signals, "+
			"but the signal went to another waiter or came too early.", flag)
		w.Fix = "set the flag under the lock, and wake every waiter with a broadcast."
	case sets && len(signalled) > 0:
		w.say("The wake-up was lost: teardown sets %s, but signals only %s.", flag, describe.Some(signalled, 2))
	case sets:
		w.say("The wake-up was lost: teardown sets %s, but the thread cannot see that until it is woken.", flag)
	case f.woke && len(tested) > 0:
		w.say("Nobody told it to stop: its loop tests %s, which teardown is not seen to set.", w.flagValues(last))
		w.Fix = "set the thread's stop flag before waking it."
	case f.woke:
		w.Fix = "tell the thread to stop before waking it, and release whatever else it waits for."
	case len(tested) > 0:
		w.say("Its loop tests %s.", w.flagValues(last))
	}
}

// flagValues lists the named words that a thread's loop tests, with the values of those that look like flags.
func (w *wording) flagValues(c *timeline.ThreadCapture) string {
	var flags []string
	for _, cue := range evidenceOf[*trace.Cue](w.process, c.Thread) {
		name := describe.Some(w.names([]trace.Pointer{cue.Data}), 1)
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
func (w *wording) tellLastWakeup(c *timeline.ThreadCapture, wokeInTeardown bool) {
	if c.Thread.Recovered && w.waitingSince(c) == c.Thread.Start {
		w.say("No running thread is likely to wake it.")
		return
	}
	by := ""
	for _, wakeup := range evidenceOf[*trace.Wakeup](w.process, c.Thread) {
		if waker := w.ThreadAt(wakeup.Waker, wakeup.Woken); waker != nil && waker != c.Thread {
			by = fmt.Sprintf(", after %s last woke it", briefly(waker))
			w.add(noted(waker, wakeup.Woken, "%s woke %s for the last time", briefly(waker), briefly(c.Thread)))
		}
	}
	waited := describe.Duration(c.Time - w.waitingSince(c))
	if wokeInTeardown {
		w.say("it ran during the teardown, and has now waited for %s%s.", waited, by)
	} else {
		w.say("it has waited for %s%s. Nothing has woken it since the teardown began.", waited, by)
	}
}

func (f missingHelp) tell(w *wording) {
	if f.ending != moving {
		w.Fix = "make sure that the awaited thread signals on every way out, or wait with a time limit."
	}
	switch {
	case len(f.blocked) > 0:
		c := f.blocked[0]
		who := w.list(c.Thread)
		if len(f.blocked) > 1 {
			who += fmt.Sprintf(", one of %d,", len(f.blocked))
		}
		w.say("%s could end the wait, but is blocked too, %s.", who, w.parked(c))
		w.tellLastWakeup(c, w.wokeSince(c, f.since))
		w.add(w.waits(c))
		if f.call != nil {
			w.Fix = fmt.Sprintf("before calling %s, stop what it waits for, and close or release what is still open.",
				function(f.call.Function))
		}
	case len(f.ended) > 0:
		w.say("No thread is left to end the wait. The last to finish: %s.", w.list(f.ended[:min(len(f.ended), 2)]...))
		w.add(noted(f.ended[0], f.ended[0].End, "%s ended", cmp.Or(routine(f.ended[0]), "the thread")))
	case len(w.captured()) == 1:
		w.say("The process has no other thread to end the wait.")
		w.Fix = "release what teardown waits for before it begins."
	default:
		w.say("No other thread is likely to end the wait.")
	}
}
