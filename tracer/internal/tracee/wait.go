package tracee

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Without __WNOTHREAD the loop would reap the children of other goroutines.
	waitFlags = unix.WALL | unix.WNOTHREAD | unix.WUNTRACED
	// Stops come in bursts, and waking an idle processor costs more than this much polling.
	spinTime = 100 * time.Microsecond
	// A wait for any child walks the list of all tracees. Beyond this many, threads are asked for by id.
	manyThreads = 128
	// wait4 prefers some tracees to others. So that none starves, one part in this many of the time
	// goes to taking every stop.
	sweepShare = 32
)

func poll(tid, flags int) (int, unix.WaitStatus, unix.Errno) {
	var status unix.WaitStatus
	got, _, errno := unix.RawSyscall6(unix.SYS_WAIT4, uintptr(tid), uintptr(unsafe.Pointer(&status)), uintptr(flags|unix.WNOHANG), 0, 0, 0)
	return int(got), status, errno
}

// spinner polls for as long as that pays, which it does not when stops are far apart.
type spinner struct {
	// misses rises with each spin in vain and falls with each success. Rest counts the spins to leave out.
	misses, rest int
}

// until reports whether done came true within a short time. It asks at least once.
func (s *spinner) until(done func() bool) bool {
	const tolerated, most = 4, 12
	if done() {
		return true
	}
	if s.rest > 0 {
		s.rest--
		return false
	}
	for start := time.Now(); time.Since(start) < spinTime; {
		// The thread that is waited for may need this very processor.
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		if done() {
			s.misses = max(s.misses-1, 0)
			return true
		}
	}
	s.misses = min(s.misses+2, most)
	if s.misses > tolerated {
		s.rest = 1 << (s.misses - tolerated)
	}
	return false
}

// take collects a status of one thread, or of any for -1, if there is one.
func (l *Loop) take(tid int) bool {
	got, status, _ := poll(tid, waitFlags)
	if got > 0 {
		l.note(got, status)
	}
	return got > 0
}

// takeLikely looks at every thread if they are few, and otherwise at those that last went on.
func (l *Loop) takeLikely() bool {
	if len(l.threads) <= manyThreads {
		return l.take(-1)
	}
	for _, tid := range l.recent {
		if l.threads[tid] != nil && l.take(tid) {
			return true
		}
	}
	return false
}

func (l *Loop) noteRunning(tid int) {
	i := 0
	for i < len(l.recent)-1 && l.recent[i] != tid {
		i++
	}
	copy(l.recent[1:i+1], l.recent[:i])
	l.recent[0] = tid
}

// collect waits for one status or for the doorbell. It reports false if there is nothing to wait for.
func (l *Loop) collect() bool {
	l.sweepIfDue()
	if len(l.queue) > 0 || l.spin.until(l.takeLikely) || l.waiting.Load() > 0 {
		return true
	}
	flags := waitFlags
	// A continuation is reported once, to the tracer or to the real parent, so it is asked for only when needed.
	if c := l.command; c != nil && c.stopped && c.untraced {
		flags |= unix.WCONTINUED
	}
	var status unix.WaitStatus
	tid, errno := SleepIn(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&status)), uintptr(flags), 0)
	if errno == 0 {
		l.note(tid, status)
	}
	return errno != unix.ECHILD
}

func (l *Loop) sweepIfDue() {
	start := time.Since(l.started)
	if start >= l.sweepAt {
		l.sweep()
		end := time.Since(l.started)
		// The cap is for a sweep that took long only because it was preempted.
		l.sweepAt = end + sweepShare*min(end-start, time.Duration(1+len(l.threads))*10*time.Microsecond)
	}
}

func (l *Loop) sweep() {
	if len(l.threads) > manyThreads {
		for tid := range l.threads {
			l.take(tid)
		}
	}
	for l.take(-1) {
	}
}

// note queues a status. One that was still queued is void: only SIGKILL moves a stopped thread.
func (l *Loop) note(tid int, status unix.WaitStatus) {
	t := l.threads[tid]
	switch {
	case t != nil && isSyscallStop(status):
		t.atSyscall()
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
	var status unix.WaitStatus
	var errno unix.Errno
	arrived := func() bool {
		var got int
		got, status, errno = poll(tid, waitFlags)
		return got > 0 || errno != 0
	}
	for !l.spin.until(arrived) {
		// A leader's death is reported only after that of its other threads, so those are collected too.
		from := tid
		if t := l.threads[tid]; t != nil && t.Process.PID == tid {
			from = -1
		}
		got, err := unix.Wait4(from, &status, waitFlags, nil)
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
	return status, errno == 0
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
