package hold

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Without __WNOTHREAD the loop would reap the children of other goroutines.
	waitFlags = unix.WALL | unix.WNOTHREAD | unix.WUNTRACED
	// Stops come in bursts, and waking an idle processor costs more than this much polling.
	spinTime = 60 * time.Microsecond
	// Each wait for any child walks the list of all tracees, so polling pays only for a few.
	spinThreads = 256
	// wait4 always prefers the newest tracee. Every so often all stops are taken, so that none starves.
	fairness = 64
)

func poll(tid, flags int) (int, unix.WaitStatus, unix.Errno) {
	var status unix.WaitStatus
	got, _, errno := unix.RawSyscall6(unix.SYS_WAIT4, uintptr(tid), uintptr(unsafe.Pointer(&status)), uintptr(flags|unix.WNOHANG), 0, 0, 0)
	return int(got), status, errno
}

// collect waits for one status or for the doorbell. It reports false if there is nothing to wait for.
func (l *Loop) collect() bool {
	if l.served++; l.served%fairness == 0 {
		if l.collectAll(); len(l.queue) > 0 {
			return true
		}
	}
	flags := waitFlags
	// A continuation is reported once, to the tracer or to the real parent, so it is asked for only when needed.
	if c := l.command; c != nil && c.stopped && c.untraced {
		flags |= unix.WCONTINUED
	}
	if l.spin && len(l.threads) <= spinThreads {
		for start := time.Now(); time.Since(start) < spinTime; {
			tid, status, errno := poll(-1, flags)
			if errno != 0 {
				return false
			}
			if tid > 0 {
				l.note(tid, status)
				return true
			}
		}
	}
	if l.waiting.Load() > 0 {
		return true
	}
	var status unix.WaitStatus
	tid, err := unix.Wait4(-1, &status, flags, nil)
	if err == nil {
		l.note(tid, status)
	}
	return err != unix.ECHILD
}

func (l *Loop) collectAll() {
	for {
		tid, status, _ := poll(-1, waitFlags)
		if tid <= 0 {
			return
		}
		l.note(tid, status)
	}
}

// note queues a status. One that was still queued is void: only SIGKILL moves a stopped thread.
func (l *Loop) note(tid int, status unix.WaitStatus) {
	t := l.threads[tid]
	switch {
	case t != nil:
		t.arrive(status)
		t.enqueue()
	case event(status) == unix.PTRACE_EVENT_EXEC && l.processes[tid] != nil:
		// The leader had exited before the process was seized, and another thread has taken its id.
		l.processes[tid].addThread(tid)
		l.note(tid, status)
	case l.command != nil && tid == l.command.pid && !status.Stopped():
		l.addProcess(tid).addThread(tid).released = true
		l.note(tid, status)
	case status.Stopped() && event(status) == unix.PTRACE_EVENT_EXIT:
		delete(l.early, tid)
		_ = ptrace(unix.PTRACE_CONT, tid, 0, 0)
	case status.Stopped() && event(status) == unix.PTRACE_EVENT_STOP:
		l.early[tid] = status
	default:
		delete(l.early, tid)
	}
}

// await waits for the next status of one thread that is sure to have one soon.
func (l *Loop) await(tid int) (unix.WaitStatus, bool) {
	for start := time.Now(); l.spin && time.Since(start) < spinTime; {
		if got, status, errno := poll(tid, waitFlags); got > 0 || errno != 0 {
			return status, errno == 0
		}
	}
	for {
		// A leader's death is reported only after that of its other threads, so those are collected too.
		var status unix.WaitStatus
		if got, status, errno := poll(tid, waitFlags); got > 0 || errno != 0 {
			return status, errno == 0
		}
		got, err := unix.Wait4(-1, &status, waitFlags, nil)
		if got == tid {
			return status, true
		}
		if err == nil {
			l.note(got, status)
			if event(status) == unix.PTRACE_EVENT_EXIT && l.dying(got, tid) {
				return 0, false
			}
		}
	}
}

// dying reports whether the exit stop of one thread shows that another is being killed with it.
func (l *Loop) dying(stopped, other int) bool {
	a, b := l.threads[stopped], l.threads[other]
	return a != nil && b != nil && a.Process == b.Process && a.Killed()
}

// event returns the PTRACE_EVENT of a status, or 0.
func event(status unix.WaitStatus) int { return int(status >> 16) }

func ptrace(request, tid int, addr, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), addr, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func ptracePointer(request, tid int, addr uintptr, data unsafe.Pointer) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), addr, uintptr(data), 0, 0); errno != 0 {
		return errno
	}
	return nil
}
