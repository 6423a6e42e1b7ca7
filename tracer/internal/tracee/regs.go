package tracee

import (
	"encoding/binary"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Regs returns the registers of a stopped thread, or else nil. After changing them, call Changed.
func (t *Thread) Regs() *Regs {
	if !t.stopped || !t.fetched && t.fetchRegs() != nil {
		return nil
	}
	t.fetched = true
	return &t.regs
}

// Changed has the registers written back before the thread goes on.
func (t *Thread) Changed() { t.dirty = t.fetched }

func (t *Thread) flush() {
	if t.dirty {
		t.storeRegs()
		t.dirty = false
	}
}

// PC returns the program counter.
func (r *Regs) PC() uint64 { return *r.pc() }

// SetPC sets the program counter.
func (r *Regs) SetPC(pc uint64) { *r.pc() = pc }

// SP returns the stack pointer.
func (r *Regs) SP() uint64 { return *r.sp() }

// Word cuts a value to the program's word size.
func (r *Regs) Word(v uint64) uint64 { return r.Arch().Word(v) }

// call is a system call, by its number for ortrace's own kind of program and for the 32-bit ones that it traces.
type call struct{ native, compat int }

// absent stands for a call that is lacking.
const absent = -2

var (
	sysClose     = call{unix.SYS_CLOSE, 6}
	sysSigaction = call{unix.SYS_RT_SIGACTION, 174}
	sysMadvise   = call{unix.SYS_MADVISE, 219}
	sysPtrace    = call{unix.SYS_PTRACE, 26}
	sysFutex     = call{unix.SYS_FUTEX, 240}
	sysClone     = call{unix.SYS_CLONE, 120}
	sysClone3    = call{unix.SYS_CLONE3, 435}
	sysExecve    = call{unix.SYS_EXECVE, 11}
	sysExecveat  = call{unix.SYS_EXECVEAT, 358}
	sysExit      = call{unix.SYS_EXIT, 1}
	sysExitGroup = call{unix.SYS_EXIT_GROUP, 252}

	sysSigtimedwait   = call{unix.SYS_RT_SIGTIMEDWAIT, 177}
	sysSigtimedwait64 = call{unix.SYS_RT_SIGTIMEDWAIT, 421}
)

func (r *Regs) number(c call) int {
	if r.compat() {
		return c.compat
	}
	return c.native
}

func (r *Regs) in(calls ...call) bool {
	for _, c := range calls {
		if r.Syscall() == r.number(c) {
			return true
		}
	}
	return false
}

func (t *Thread) in(calls ...call) bool {
	r := t.Regs()
	return r != nil && r.in(calls...)
}

// IsClone tells the number of clone.
func (r *Regs) IsClone(number uint64) bool { return int(number) == r.number(sysClone) }

// IsPtrace tells the number of ptrace.
func (r *Regs) IsPtrace(number uint64) bool { return int(number) == r.number(sysPtrace) }

// WatchClones has the thread report Untraced. That costs two stops for each of its system calls, until an exec.
func (t *Thread) WatchClones() { t.watchesClones = true }

// catchUntracedClone is for a stop at a system call. It backs the thread out of such a clone, and has it stop there.
func (t *Thread) catchUntracedClone() {
	r := t.Regs()
	if t.watchesClones && r.entering() && r.in(sysClone, sysClone3) && t.cloneFlags()&unix.CLONE_UNTRACED != 0 {
		r.backOut()
		t.Changed()
		t.watchesClones, t.clonesUntraced, t.interrupting = false, true, true
	}
}

// cloneFlags returns the flags of the call with which the thread is making a child.
func (t *Thread) cloneFlags() uint64 {
	r := t.Regs()
	switch {
	case r == nil:
	case r.in(sysVfork):
		return unix.CLONE_VM | unix.CLONE_VFORK
	case r.in(sysClone):
		return *r.syscallArgs()[0]
	case r.in(sysClone3):
		var flags [8]byte
		if _, err := t.Process.Memory().ReadAt(flags[:], int64(r.Word(*r.syscallArgs()[0]))); err == nil {
			return binary.LittleEndian.Uint64(flags[:])
		}
		if event(t.status) == unix.PTRACE_EVENT_CLONE {
			return unix.CLONE_VM | unix.CLONE_THREAD
		}
	}
	return 0
}

// forkResult returns the child that the thread's last system call made, or 0.
func (t *Thread) forkResult() int {
	if !t.in(sysFork, sysVfork, sysClone, sysClone3) {
		return 0
	}
	return int(max(t.regs.result(), 0))
}

// is32 reports whether the process runs a 32-bit program, by the class in its ELF header.
func (p *Process) is32() bool {
	exe, err := os.Open(procPath(p.PID, "exe"))
	if err != nil {
		return false
	}
	defer exe.Close()
	var ident [5]byte
	_, _ = exe.Read(ident[:])
	return ident[4] == 1
}

// sleepingRegs returns what /proc knows of a thread that sleeps in the kernel, or nil.
func sleepingRegs(tid int, is32 bool) *Regs {
	text, _ := os.ReadFile(procPath(tid, "syscall"))
	return parseSleeping(string(text), is32)
}

func parseSleeping(text string, is32 bool) *Regs {
	fields := strings.Fields(text)
	if len(fields) < 3 {
		return nil
	}
	number, _ := strconv.Atoi(fields[0])
	r := blankRegs(number, is32)
	args := r.syscallArgs()
	for i, into := range append(args[:min(len(fields)-3, len(args))], r.sp(), r.pc()) {
		*into, _ = strconv.ParseUint(fields[1+i], 0, 64)
	}
	if r.PC() == 0 {
		return nil
	}
	return r
}

// Futex returns the word on which a thread that is not stopped sleeps, or 0.
func (t *Thread) Futex() uint64 {
	if r := sleepingRegs(t.TID, t.regs.compat()); r != nil && r.in(sysFutex) {
		return *r.syscallArgs()[0]
	}
	return 0
}
