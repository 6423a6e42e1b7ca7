package tracee

import (
	"time"
	"unsafe"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"golang.org/x/sys/unix"
)

// Thread is a traced thread. It can be killed at any moment, even while it is
// stopped, so requests that fail are routine: its end is reported next.
type Thread struct {
	TID     int
	Process *Process
	// Data belongs to the loop's user.
	Data any
	// Slept is how long the thread had been asleep when its present stop woke it. The loop's user sets it, if it knows.
	Slept time.Duration

	status unix.WaitStatus
	stop   Stop
	// serial counts the thread's stops.
	serial int
	// stopped is set in a ptrace stop, and queued until that stop is shown.
	stopped, queued bool
	// held is set while the user keeps the stop, and parked while settle does.
	held, parked bool
	// listen is set in a job-control stop, and listened in the stop after one.
	listen, listened bool
	// exiting is set after the last stop.
	exiting bool
	// skipsExit is set while the thread may have the wrong options, and lack the one that gives it a last stop.
	skipsExit bool
	// guest marks a thread that is traced only to be read, in Leaders mode.
	guest bool
	// leaving marks a thread that is to be detached at its next stop.
	leaving bool
	// released marks the launched command after it was detached.
	released bool

	// interrupting is set from Interrupt until the next stop, and seized until the first.
	interrupting, seized bool
	// peeked is set from Peek until the thread goes on.
	peeked bool
	// watchesClones is set by WatchClones, and clonesUntraced when the thread has been caught at such a call.
	watchesClones, clonesUntraced bool

	// arrived is when the present stop was collected.
	arrived int64
	nap     *nap
	call    *unfinished

	message int
	signal  unix.Signal
	info    Siginfo
	// resent is the information of a signal that had to be raised again.
	resent *Siginfo

	regs           Regs
	fetched, dirty bool
	processorState //nolint:unused,nolintlint // Not every processor needs any.
}

func (t *Thread) arrive(status unix.WaitStatus) {
	t.status, t.stopped = status, status.Stopped() && !t.released
	t.serial++
	t.held, t.parked, t.fetched, t.dirty, t.signal = false, false, false, false, 0
	t.listened, t.listen = t.listen, event(status) == unix.PTRACE_EVENT_STOP && status.StopSignal() != unix.SIGTRAP
	if t.stopped && event(status) == 0 {
		t.signal = status.StopSignal()
	}
	if event(status) == unix.PTRACE_EVENT_EXEC {
		t.exiting = false // Another thread has taken the leader's id.
	}
	t.arrived, t.Slept, t.interrupting = backend.Now(), 0, false
	if t.call != nil && t.call.restarted {
		t.showInterrupted()
	}
	if t.seized && t.Regs() != nil {
		if t.nap != nil {
			t.Slept = t.sleptSince(t.nap)
		}
		t.seized, t.nap = false, nil
		t.recallCall()
	}
}

// Interrupt has a running thread stop before its next instruction, with a Pause unless another stop comes first.
func (t *Thread) Interrupt() error {
	t.interrupting = true
	t.noteCall()
	return ptrace(unix.PTRACE_INTERRUPT, t.TID, 0, 0)
}

func (t *Thread) enqueue() {
	if l := t.Process.loop; !t.queued {
		t.queued = true
		l.queue = append(l.queue, t)
	}
}

func (t *Thread) remove() {
	t.queued, t.stopped, t.call = false, false, nil
	delete(t.Process.threads, t.TID)
	delete(t.Process.loop.threads, t.TID)
}

// proceed ends a stop, unless something still needs it.
func (t *Thread) proceed() {
	l := t.Process.loop
	t.stopAtExit()
	switch {
	case !t.stopped || t.queued || t.held:
	case t.guest || t.leaving:
		t.detach()
	case l.settling && !t.exiting:
		t.parked = true
	case l.config.Mode == Leaders && !t.exiting && !t.stillStopped():
		// It was killed while it waited, and its last stop is the only chance to read the memory.
	case t.listen:
		_ = t.run(unix.PTRACE_LISTEN)
	default:
		t.spareOthers()
		t.peeked = false
		request := t.continuation(t.finishCall())
		if l.config.Resume != nil {
			l.config.Resume(t)
		}
		l.noteRunning(t.TID)
		_ = t.run(request)
	}
}

func (t *Thread) run(request int) error {
	t.flush()
	t.stopped = false
	return ptrace(request, t.TID, 0, uintptr(t.signal))
}

// detach lets a stopped thread go. The kernel puts it back into a job-control stop that it was in.
func (t *Thread) detach() {
	if !t.stopped {
		return
	}
	t.leaveCall()
	t.watchesClones = false
	if t.run(unix.PTRACE_DETACH) != nil {
		return // It was killed, and has yet to be reaped.
	}
	if c := t.Process.loop.command; c.is(t) {
		t.released, c.untraced = true, true
		t.queued, t.guest, t.leaving = false, false, false
		return
	}
	t.remove()
	if len(t.Process.threads) == 0 {
		t.Process.remove()
	}
}

// Hold keeps the thread in its stop after the callback, while the loop serves
// the others. The function returned runs last and lets the thread go on; it does
// neither if the thread was killed or let go meanwhile.
func (t *Thread) Hold() (resume func(last func())) {
	serial := t.serial
	t.held = true
	return func(last func()) {
		if t.serial != serial || !t.held || !t.stopped {
			return
		}
		t.held = false
		if last != nil {
			last()
		}
		t.proceed()
	}
}

// Stopped reports whether the thread is in a ptrace stop.
func (t *Thread) Stopped() bool { return t.stopped }

// Unreported reports whether the thread is in a stop that the loop has yet to show.
func (t *Thread) Unreported() bool { return t.queued }

// Killed reports whether the thread is in its last stop for any reason but its own call to exit(2).
func (t *Thread) Killed() bool {
	return t.stopped && event(t.status) == unix.PTRACE_EVENT_EXIT && !t.in(sysExit)
}

// EndsProcess reports whether the thread is in exit_group.
func (t *Thread) EndsProcess() bool { return t.in(sysExitGroup) }

// load reads what the kernel says about the stop, and reports whether that was still the same stop.
func (t *Thread) load() bool {
	t.Regs()
	if e := event(t.status); e != 0 && e != unix.PTRACE_EVENT_STOP {
		var message uint64
		_ = ptracePointer(unix.PTRACE_GETEVENTMSG, t.TID, 0, unsafe.Pointer(&message))
		t.message = int(message)
	}
	return t.stillStopped()
}

// stillStopped notices a thread that was killed in its stop. It goes on to its
// last stop, where requests succeed again although wait4 has yet to report it.
// Before Linux 5.13 they also do once another thread's exec has taken its id.
func (t *Thread) stillStopped() bool {
	movedTo := func(e int) bool { return int(t.info.Code) == e<<8|int(unix.SIGTRAP) && event(t.status) != e }
	if t.stopped && (ptracePointer(unix.PTRACE_GETSIGINFO, t.TID, 0, unsafe.Pointer(&t.info)) != nil ||
		movedTo(unix.PTRACE_EVENT_EXIT) || movedTo(unix.PTRACE_EVENT_EXEC)) {
		t.stopped, t.queued = false, false
	}
	return t.stopped
}
