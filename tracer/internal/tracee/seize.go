package tracee

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrExited reports a process that ended while it was being attached to.
var ErrExited = errors.New("exited during the attach")

// Exited returns [ErrExited] for one process.
func Exited(pid int) error { return fmt.Errorf("process %d %w", pid, ErrExited) }

// Check returns why pid cannot be attached to, as far as /proc tells.
func Check(pid int) error {
	status, err := ReadStatus(pid)
	switch {
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("process %d belongs to another user: run ortrace as that user or as root", pid)
	case pid <= 0 || err != nil:
		return fmt.Errorf("no such process: %d", pid)
	case status.PID != pid:
		return fmt.Errorf("%d is a thread of process %d, not a process: use %d", pid, status.PID, status.PID)
	case pid == os.Getpid():
		return fmt.Errorf("process %d is ortrace itself", pid)
	case status.ended():
		return fmt.Errorf("process %d is a zombie: it has exited, and its parent %d has not collected it", pid, status.Parent)
	case kernelThread(pid):
		return fmt.Errorf("%d (%q) is a kernel thread, which runs no program", pid, status.Name)
	case status.Tracer != 0:
		return debugged(pid, status.Tracer)
	}
	self, err := ReadStatus(os.Getpid())
	if err == nil && !self.MayTrace() && status.UIDs != [3]int{self.UIDs[0], self.UIDs[0], self.UIDs[0]} {
		return fmt.Errorf("process %d belongs to another user (uid %d): run ortrace as that user, or as root with CAP_SYS_PTRACE", pid, status.UIDs[1])
	}
	return nil
}

// Wanted returns the process that a thread is about to debug, if its arguments to ptrace say so, and otherwise 0.
func Wanted(caller int, request, target uint64) int {
	var wanted Status
	switch uint32(request) {
	case unix.PTRACE_TRACEME:
		wanted, _ = ReadStatus(caller)
	case unix.PTRACE_ATTACH, unix.PTRACE_SEIZE:
		// The id is one of the caller's own pid namespace.
		if own, _ := ReadStatus(caller); !own.Nested {
			wanted, _ = ReadStatus(int(int32(target)))
		}
	}
	return wanted.PID
}

func debugged(pid, tracer int) error {
	status, _ := ReadStatus(tracer)
	return fmt.Errorf("process %d is already being debugged by %q (pid %d): detach that first", pid, status.Name, max(status.PID, 0))
}

// statFields returns what follows a thread's name in its stat file, starting with its state.
func statFields(tid int) []string {
	stat, _ := os.ReadFile(procPath(tid, "stat"))
	return strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
}

func kernelThread(pid int) bool {
	const flagsField, pfKthread = 6, 0x200000
	fields := statFields(pid)
	if len(fields) <= flagsField {
		return false
	}
	flags, _ := strconv.ParseUint(fields[flagsField], 10, 64)
	return flags&pfKthread != 0
}

// refused explains a failure to seize a live thread that nobody else traces.
func refused(pid int, err error) error {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	return explainRefusal(pid, err, strings.TrimSpace(string(scope)), MayTraceAnyone())
}

// ErrEmulated explains what is lacking where each system call is translated for another processor.
var ErrEmulated = errors.New("this looks like qemu-user, under which no tracer can work: " +
	"use a build or an image for the machine's own processor, or a whole virtual machine")

func explainRefusal(pid int, err error, yama string, privileged bool) error {
	switch {
	case errors.Is(err, unix.ENOSYS):
		return fmt.Errorf("cannot trace process %d: there is no ptrace here: %w", pid, ErrEmulated)
	case yama == "3":
		return fmt.Errorf("cannot trace process %d: Yama forbids all use of ptrace until the next boot (kernel.yama.ptrace_scope is 3): %w", pid, err)
	case (yama == "1" || yama == "2") && !privileged:
		return fmt.Errorf("cannot trace process %d: Yama forbids it (kernel.yama.ptrace_scope is %s): use sudo, or set it to 0: %w", pid, yama, err)
	}
	return fmt.Errorf("cannot trace process %d: it is not dumpable, or a seccomp or security policy forbids ptrace: use sudo, or give the container CAP_SYS_PTRACE: %w", pid, err)
}

// Seize starts to trace a running process, which stays stopped until control
// returns to the loop. After an error the process is as it was.
func (l *Loop) Seize(pid int) (*Process, error) {
	if p := l.processes[pid]; p != nil {
		if p.ended() {
			return nil, Exited(pid)
		}
		if status, err := ReadStatus(pid); err == nil && status.Tracer == l.tid {
			p.Freeze()
			return p, nil
		}
		p.remove() // It was released, or lost in an exec.
	}
	p := l.addProcess(pid)
	p.disturbed = true // It may have children.
	var err error
	if l.config.Mode == EveryThread {
		err = p.seizeThreads(false)
	} else if _, err = p.seizeThread(pid, false); err == nil {
		p.Freeze()
		p.stopAtExits()
	}
	alive := false
	for _, t := range p.threads {
		alive = alive || !t.queued || t.stopped && !t.Killed()
	}
	// In Leaders mode a process whose leader has exited has no traced thread, and can still be read.
	if status, gone := ReadStatus(pid); l.config.Mode == Leaders && len(p.threads) == 0 {
		alive = gone == nil && status.Threads > 1
	}
	if err == nil && !alive {
		err = Exited(pid)
	}
	if err != nil {
		for _, t := range p.threads {
			t.guest = true
		}
		if len(p.threads) == 0 {
			p.remove()
		}
		return nil, err
	}
	if c := l.command; c != nil && c.pid == pid {
		c.untraced = false
	}
	return p, nil
}

// Adopt starts to trace one more thread in Leaders mode, without stopping it. It returns nil if it cannot.
func (p *Process) Adopt(tid int) *Thread {
	if p.threads[tid] == nil {
		_, _ = p.seizeThread(tid, false)
	}
	if t := p.threads[tid]; t != nil && !t.released && !t.guest {
		return t
	}
	return nil
}

// seizeThreads seizes and stops threads until no new one appears. A clone that
// began before its caller was seized makes an untraced thread, so the list is
// final only once every thread on it has stopped.
func (p *Process) seizeThreads(guests bool) error {
	defer p.stopAtExits()
	if !p.skipExits() {
		return nil
	}
	for first := true; ; first = false {
		found := false
		// The leader is looked at again, as an exec may have replaced it meanwhile.
		for _, tid := range append(Tasks(p.PID), p.PID) {
			changed, err := p.seizeThread(tid, guests)
			if err != nil {
				p.Freeze()
				return err
			}
			found = found || changed
		}
		if !found && !first {
			return nil
		}
		p.loop.freeze(p.Threads(), !guests)
	}
}

// seizeThread passes over a thread that is ending, or that the loop already traces. It reports
// whether the list has changed: the thread was seized, or is gone and may have left another behind.
func (p *Process) seizeThread(tid int, guest bool) (changed bool, err error) {
	l := p.loop
	if p.ended() {
		return false, nil // Its ids may be another process's by now.
	}
	known := p.threads[tid]
	if known != nil && !known.released {
		if tid != p.PID {
			return false, nil
		}
		if status, gone := ReadStatus(tid); gone == nil && status.Tracer == l.tid {
			return false, nil
		}
		// An exec by a thread that was not traced has replaced the leader, which reports nothing more.
		known.remove()
		known = nil
	}
	// What it collects may be this thread's first stop, so it is noted only once the thread is listed.
	defer p.reapMeanwhile()()
	nap := p.timedNap(tid)
	if err = p.seizeDespiteExec(tid, guest); err == nil {
		if known == nil {
			known = p.addThread(tid)
		}
		known.guest, known.released, known.skipsExit = guest, false, true
		known.seized, known.nap = true, nap
		return true, nil
	}
	switch status, gone := ReadStatus(tid); {
	case gone == nil && status.Tracer == l.tid && tid == p.PID && known == nil:
		// A thread that was seized has taken the leader's id in an exec.
		p.addThread(tid).skipsExit = true
		p.threads[tid].guest = guest
		return true, nil
	case gone != nil || errors.Is(err, unix.ESRCH):
		return tid != p.PID, nil
	case status.State == 'Z' || status.State == 'X' || status.Tracer == l.tid:
		return false, nil
	case status.Tracer != 0:
		return false, debugged(p.PID, status.Tracer)
	}
	return false, refused(p.PID, err)
}
