package tracee

// Seizing a thread waits for an exec in its process, and no signal ends that wait.
// The exec in turn waits until the other threads have ended and been reaped. So
// while a process is being seized, its traced threads must not need the loop in
// order to end: they make no last stop, and another goroutine reaps them.

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// In Leaders mode a process's new threads are traced until this many have started, or this many have ended.
// That covers the threads that most programs keep, and costs one that churns through threads a few milliseconds.
const (
	maxStarts = 256
	maxEnds   = 16
)

// tracesNewThreads reports whether a thread that starts now is traced.
func (p *Process) tracesNewThreads() bool {
	return p.loop.config.Mode == EveryThread || p.starts < maxStarts && p.ends < maxEnds
}

func (p *Process) options(tid int, guest bool) uintptr {
	every, options := p.loop.config.Mode == EveryThread, unix.PTRACE_O_TRACESYSGOOD
	if every || guest || tid == p.PID {
		options |= unix.PTRACE_O_TRACEEXIT
	}
	if !guest {
		options |= unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK
	}
	if every || !guest && p.tracesNewThreads() {
		options |= unix.PTRACE_O_TRACECLONE
	}
	return uintptr(options)
}

func (t *Thread) options() uintptr { return t.Process.options(t.TID, t.guest) }

// seize can block, so unlike the other requests it tells Go's scheduler.
func seize(tid int, options uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(tid), 0, options, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// skipExits takes the last stop from the threads that are stopped. It reports false if it came too late for one.
func (p *Process) skipExits() bool {
	for _, t := range p.threads {
		if t.stopped {
			t.skipsExit = true
			err := ptrace(unix.PTRACE_SETOPTIONS, t.TID, 0, t.options()&^unix.PTRACE_O_TRACEEXIT)
			if err != nil || !t.stillStopped() || t.Killed() {
				return false
			}
		}
	}
	return true
}

func (p *Process) stopAtExits() {
	for _, t := range p.threads {
		t.stopAtExit()
	}
}

// stopAtExit brings a thread's options up to date, and so gives it its last stop back, which takes
// a thread that is stopped.
func (t *Thread) stopAtExit() {
	if t.skipsExit && t.stopped {
		t.skipsExit = ptrace(unix.PTRACE_SETOPTIONS, t.TID, 0, t.options()) != nil
	}
}

// seizeDespiteExec seizes a thread, without its last stop. It needs reapMeanwhile.
func (p *Process) seizeDespiteExec(tid int, guest bool) error {
	// A leader that is replaced during the wait is refused as if by a policy.
	const tries = 16
	for try := 1; ; try++ {
		err := seize(tid, p.options(tid, guest)&^unix.PTRACE_O_TRACEEXIT)
		if !errors.Is(err, unix.EPERM) || tid != p.PID || try == tries {
			return err
		}
	}
}

// reapMeanwhile collects the statuses of the threads beside the leader, whom an exec reaps
// itself, until stop is called.
func (p *Process) reapMeanwhile() (stop func()) {
	var (
		mu    sync.Mutex
		timer *time.Timer
		taken = map[int]unix.WaitStatus{}
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(p.loop.reapEvery, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		}
		// A thread that is seized may have started others, which are traced before the loop hears of them.
		for _, tid := range Tasks(p.PID) {
			if tid == p.PID {
				continue
			}
			if got, status, _ := poll(tid, unix.WALL); got > 0 {
				taken[tid] = status
			}
		}
		timer.Reset(p.loop.reapEvery)
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
		for tid, status := range taken {
			p.loop.note(tid, status)
		}
	}
}
