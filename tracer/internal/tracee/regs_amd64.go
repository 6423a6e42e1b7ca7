package tracee

import (
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"github.com/ortrace/ortrace/symbolize/arch"
	"golang.org/x/sys/unix"
)

// Regs are a thread's registers. A 64-bit tracer sees those of a 32-bit program in the same layout.
type Regs struct {
	unix.PtraceRegs
	// partial marks registers from /proc: the stack pointer, the program counter and a system call's arguments.
	partial bool
}

// compatCS is the code segment of 32-bit programs.
const compatCS = 0x23

// Regs returns the registers of a stopped thread, or else nil. After changing them, call Changed.
func (t *Thread) Regs() *Regs {
	if !t.stopped || !t.fetched && ptracePointer(unix.PTRACE_GETREGS, t.TID, 0, unsafe.Pointer(&t.regs.PtraceRegs)) != nil {
		return nil
	}
	t.fetched = true
	return &t.regs
}

// Changed has the registers written back before the thread goes on.
func (t *Thread) Changed() { t.dirty = t.fetched }

func (t *Thread) flush() {
	if t.dirty {
		_ = ptracePointer(unix.PTRACE_SETREGS, t.TID, 0, unsafe.Pointer(&t.regs.PtraceRegs))
		t.dirty = false
	}
}

// Arch returns the instruction set that the thread runs.
func (r *Regs) Arch() *arch.Arch {
	if r.Cs == compatCS {
		return arch.I386
	}
	return arch.AMD64
}

// Word cuts a value to the program's word size.
func (r *Regs) Word(v uint64) uint64 {
	if r.Cs == compatCS {
		return uint64(uint32(v))
	}
	return v
}

// TP returns the thread pointer.
func (r *Regs) TP() uint64 {
	if r.Cs == compatCS {
		return r.Gs_base
	}
	return r.Fs_base
}

// Syscall returns the number of the system call that the thread is in, or -1.
func (r *Regs) Syscall() int { return max(int(int32(r.Orig_rax)), -1) }

// DWARF returns the registers by their DWARF numbers.
func (r *Regs) DWARF() (regs arch.Regs) {
	values := []uint64{r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rip}
	if r.Cs == compatCS {
		values = []uint64{r.Rax, r.Rcx, r.Rdx, r.Rbx, r.Rsp, r.Rbp, r.Rsi, r.Rdi, r.Rip}
	}
	for i, v := range values {
		if !r.partial || v != 0 {
			regs.Set(arch.Reg(i), r.Word(v))
		}
	}
	return regs
}

func (r *Regs) syscallArgs() [6]*uint64 {
	if r.Cs == compatCS {
		return [6]*uint64{&r.Rbx, &r.Rcx, &r.Rdx, &r.Rsi, &r.Rdi, &r.Rbp}
	}
	return [6]*uint64{&r.Rdi, &r.Rsi, &r.Rdx, &r.R10, &r.R8, &r.R9}
}

// call is a system call, by its numbers on x86-64 and on i386.
type call struct{ amd64, i386 int }

var (
	sysClose     = call{unix.SYS_CLOSE, 6}
	sysSigaction = call{unix.SYS_RT_SIGACTION, 174}
	sysMadvise   = call{unix.SYS_MADVISE, 219}
	sysPtrace    = call{unix.SYS_PTRACE, 26}
	sysFutex     = call{unix.SYS_FUTEX, 240}
	sysClone     = call{unix.SYS_CLONE, 120}
	sysClone3    = call{unix.SYS_CLONE3, 435}
	sysFork      = call{unix.SYS_FORK, 2}
	sysVfork     = call{unix.SYS_VFORK, 190}
	sysExecve    = call{unix.SYS_EXECVE, 11}
	sysExecveat  = call{unix.SYS_EXECVEAT, 358}
	sysExit      = call{unix.SYS_EXIT, 1}
	sysExitGroup = call{unix.SYS_EXIT_GROUP, 252}

	sysSigtimedwait   = call{unix.SYS_RT_SIGTIMEDWAIT, 177}
	sysSigtimedwait64 = call{unix.SYS_RT_SIGTIMEDWAIT, 421}
)

func (r *Regs) number(c call) int {
	if r.Cs == compatCS {
		return c.i386
	}
	return c.amd64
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

// IsClone and IsPtrace tell the numbers of those system calls.
func (r *Regs) IsClone(number uint64) bool  { return int(number) == r.number(sysClone) }
func (r *Regs) IsPtrace(number uint64) bool { return int(number) == r.number(sysPtrace) }

func (r *Regs) result() int64 {
	if r.Cs == compatCS {
		return int64(int32(r.Rax))
	}
	return int64(r.Rax)
}

// WatchClones has the thread report Untraced. That costs two stops for each of its system calls, until an exec.
func (t *Thread) WatchClones() { t.watchesClones = true }

// catchUntracedClone is for a stop at a system call. It backs the thread out of such a clone, and has it stop there.
func (t *Thread) catchUntracedClone() {
	r := t.Regs()
	entering := r.result() == -int64(unix.ENOSYS)
	if t.watchesClones && entering && r.in(sysClone, sysClone3) && t.cloneFlags()&unix.CLONE_UNTRACED != 0 {
		r.Rax, r.Rip = r.Orig_rax, r.Rip-syscallSize
		r.leaveSyscall()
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
	fields := strings.Fields(string(text))
	if len(fields) < 3 {
		return nil
	}
	r := &Regs{partial: true}
	if is32 {
		r.Cs = compatCS
	}
	number, _ := strconv.Atoi(fields[0])
	r.Orig_rax = uint64(number)
	args := r.syscallArgs()
	for i, into := range append(args[:min(len(fields)-3, len(args))], &r.Rsp, &r.Rip) {
		*into, _ = strconv.ParseUint(fields[1+i], 0, 64)
	}
	if r.Rip == 0 {
		return nil
	}
	return r
}

// Futex returns the word on which a thread that is not stopped sleeps, or 0.
func (t *Thread) Futex() uint64 {
	if r := sleepingRegs(t.TID, t.regs.Cs == compatCS); r != nil && r.in(sysFutex) {
		return *r.syscallArgs()[0]
	}
	return 0
}

// breakSignals is the state of SIGTRAP when a hardware breakpoint was set.
type breakSignals struct{ blocked, ignored bool }

// debugRegs is offsetof(struct user, u_debugreg).
const debugRegs = 848

func (t *Thread) setDebugReg(n int, value uint64) error {
	return ptrace(unix.PTRACE_POKEUSR, t.TID, uintptr(debugRegs+8*n), uintptr(value))
}

// Break has the stopped thread report Break each time it is about to run the
// instruction at addr, until Unbreak or an exec. It uses a debug register, so it
// changes no memory and can share an address with a uprobe. It is meant for a
// program's start, before anything has changed how SIGTRAP is treated.
func (t *Thread) Break(addr uint64) error {
	if err := t.setDebugReg(0, addr); err != nil {
		return err
	}
	if err := t.setDebugReg(7, 1); err != nil {
		return err
	}
	status, _ := ReadStatus(t.TID)
	trap := Bit(unix.SIGTRAP)
	t.breakAt, t.breakSignals = addr, breakSignals{t.Mask()&trap != 0, status.Ignored&trap != 0}
	return nil
}

// Unbreak undoes Break.
func (t *Thread) Unbreak() {
	if t.breakAt != 0 {
		_ = t.setDebugReg(7, 0)
		t.breakAt = 0
	}
}

// atBreak recognises the trap of Break, and undoes what raising it did to SIGTRAP.
func (t *Thread) atBreak() bool {
	if t.breakAt == 0 || t.signal != unix.SIGTRAP || t.Siginfo().Code != trapHardware {
		return false
	}
	t.Suppress()
	if t.breakSignals.blocked {
		t.SetMask(t.Mask() | Bit(unix.SIGTRAP))
	}
	if t.breakSignals.ignored {
		_ = t.SetHandler(unix.SIGTRAP, SigIgn)
	}
	return true
}

// ShadowStack reports whether the processor checks the thread's return addresses against a second stack.
func (t *Thread) ShadowStack() bool {
	const ntX86Shstk = 0x204
	var pointer [8]byte
	vector := unix.Iovec{Base: &pointer[0], Len: uint64(len(pointer))}
	return ptracePointer(unix.PTRACE_GETREGSET, t.TID, ntX86Shstk, unsafe.Pointer(&vector)) == nil
}
