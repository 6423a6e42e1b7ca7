package tracee

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A thread that has not stopped after this long is looked at in /proc.
	prompt = 2 * time.Millisecond
	// A thread in an uninterruptible sleep is waited for this long.
	diskLimit = time.Second
	// Any other is only waiting for a processor.
	stopLimit = 30 * time.Second
)

// Freeze stops every traced thread of the process, but for those that sleep in
// the kernel and would stop before their next instruction. They go on when control returns to the loop.
func (p *Process) Freeze() { p.loop.freeze(p.Threads(), false) }

// freeze collects a status from each thread, and shows none of them. It is
// patient with a thread that waits in vfork or execve only if asked.
func (l *Loop) freeze(threads []*Thread, patient bool) {
	threads = slices.DeleteFunc(threads, func(t *Thread) bool {
		if t.stillStopped() || t.queued {
			return true
		}
		err := t.Interrupt()
		if err != nil && t.TID != t.Process.PID {
			t.remove() // It has taken the leader's id in an exec.
		}
		return err != nil
	})
	for start := time.Now(); len(threads) > 0; {
		waited := time.Since(start)
		if patient && waited > prompt {
			l.sweep() // An exec waits until the threads that it killed have been reaped.
		}
		threads = slices.DeleteFunc(threads, func(t *Thread) bool {
			if t.queued {
				return true
			}
			tid, status, errno := poll(t.TID, waitFlags)
			if tid > 0 {
				l.note(tid, status)
			}
			return t.queued || errno != 0 || waited > prompt && t.cannotStop(waited, patient)
		})
		if len(threads) > 0 {
			pause := unix.NsecToTimespec(int64(min(20*time.Microsecond+waited/4, 5*time.Millisecond)))
			_ = unix.Nanosleep(&pause, nil)
		}
	}
}

func (t *Thread) cannotStop(waited time.Duration, patient bool) bool {
	status, err := ReadStatus(t.TID)
	switch {
	case err != nil || status.State == 'Z' && t.TID == t.Process.PID:
		return true
	case status.State == 'D':
		// These calls wait for other tracees, which may be stopped.
		regs := sleepingRegs(t.TID, t.Process.is32())
		return waited > diskLimit || !patient && regs != nil && regs.in(sysVfork, sysClone, sysClone3, sysExecve, sysExecveat)
	}
	return waited > stopLimit
}

// settle brings processes to rest: each thread is in a stop that has been shown,
// and none has a trap on its way that would kill it once it is no longer traced.
func (l *Loop) settle(processes func() []*Process) {
	defer func(was bool) { l.settling = was }(l.settling)
	l.settling = true
	for busy := true; busy; {
		var threads []*Thread
		for _, p := range processes() {
			threads = append(threads, p.Threads()...)
		}
		l.freeze(slices.Clone(threads), false)
		l.sweep()
		busy = slices.ContainsFunc(threads, func(t *Thread) bool { return t.queued })
		for len(l.queue) > 0 {
			l.dispatchNext()
		}
		for _, t := range threads {
			// The kernel reports an interruption before it takes a signal from the queue.
			if t.stopped && !t.queued && t.TrapPending() && t.run(unix.PTRACE_CONT) == nil {
				busy = true
				if status, ok := l.await(t.TID); ok {
					l.note(t.TID, status)
				}
			}
		}
	}
}
