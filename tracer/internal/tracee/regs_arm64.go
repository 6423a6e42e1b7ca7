package tracee

// Before arm64's kernel stops a thread in its signal code, it forgets which system call the thread was in. If the call
// is to be restarted, it has by then moved the thread back to the svc. Otherwise the result has taken the place of the
// first argument. This file works out what was forgotten, so that the rest of the package sees an interrupted call.

import (
	"bytes"
	"unsafe"

	"github.com/ortrace/ortrace/symbolize/arch"
	"golang.org/x/sys/unix"
)

// Regs are a thread's registers.
type Regs struct {
	unix.PtraceRegs
	tp uint64
	// syscall is the number of the call that the thread is in, or -1, and first is that call's first argument.
	syscall int
	first   uint64
	// shownOnly marks a call that the tracer must leave alone: the kernel restarts it, or it may be over.
	shownOnly bool
	// partial marks registers from /proc: the stack pointer, the program counter and a system call's arguments.
	partial bool
}

const (
	// redZone is the room below the stack pointer that belongs to the running function.
	redZone = 0
	// syscallSize is the length of the instruction that makes a system call.
	syscallSize   = 4
	codeAlignment = 4
	// TrapBreakpoint is the Siginfo.Code that the breakpoint instruction raises: TRAP_BRKPT.
	TrapBreakpoint = 1
)

// The sets of registers beside the general ones.
const (
	ntTLS         = 0x401
	ntWatchpoints = 0x403
	ntSyscall     = 0x404
	ntShadowStack = 0x410
)

var sysFork, sysVfork, sysEpollWait = call{absent, absent}, call{absent, absent}, call{absent, absent}

func syscallInstruction(bool) []byte { return []byte{0x01, 0, 0, 0xd4} }

// callSite is where a thread makes a system call.
type callSite struct{ pc, sp uint64 }

func (r *Regs) site() callSite { return callSite{r.Pc, r.Sp} }

// processorState is what a Thread has to remember on this processor alone.
type processorState struct {
	// inCall says that the kernel itself shows the stopped thread in a system call.
	inCall bool
	// asleep is the call that the thread was in just before it was interrupted, or nil.
	asleep *Regs
	// failedAt is the latest call whose interruption was real. A handler returns there with the same registers.
	failedAt callSite

	watched [4]uint64
	// writing is the address that the thread is about to write to, after the trap of a watchpoint.
	writing uint64
}

func registerSet[T any](request, tid int, set uintptr, value *T) error {
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(value)), Len: uint64(unsafe.Sizeof(*value))}
	return ptracePointer(request, tid, set, unsafe.Pointer(&vector))
}

func (t *Thread) fetchRegs() error {
	r, number := &t.regs, int32(-1)
	if err := registerSet(unix.PTRACE_GETREGSET, t.TID, unix.NT_PRSTATUS, &r.PtraceRegs); err != nil {
		return err
	}
	_ = registerSet(unix.PTRACE_GETREGSET, t.TID, ntTLS, &r.tp)
	trapped := t.signal != 0 && Bit(t.signal)&faultSignals != 0
	if !trapped {
		_ = registerSet(unix.PTRACE_GETREGSET, t.TID, ntSyscall, &number)
	}
	r.syscall, r.first, r.shownOnly = int(number), r.Regs[0], false
	t.inCall = number >= 0
	if !t.inCall && !trapped {
		t.recoverCall(r)
	}
	t.asleep = nil
	return nil
}

// recoverCall finds the call that a thread in the kernel's signal code has just left, if it is next to an svc.
func (t *Thread) recoverCall(r *Regs) {
	isCall := func(addr uint64) bool {
		var code [syscallSize]byte
		_, _ = t.Process.Memory().ReadAt(code[:], int64(addr))
		return bytes.Equal(code[:], syscallInstruction(false))
	}
	number := int(r.Regs[arch.X8])
	switch {
	case t.asleep != nil && t.asleep.Syscall() >= 0 && t.asleep.site() == r.site():
		r.syscall, r.first, r.shownOnly = t.asleep.syscall, t.asleep.first, t.asleep.shownOnly
	case isCall(r.Pc - syscallSize):
		first, known := t.firstArgument()
		// After a handler it is that of sigreturn. A thread that was just seized may have been in one.
		r.syscall, r.first, r.shownOnly = number, first, !known || t.seized || t.failedAt == r.site()
	case isCall(r.Pc):
		r.syscall, r.shownOnly = number, true
	}
	if r.syscall >= 0 && t.signal != 0 && !t.Ignores() {
		t.failedAt = r.site()
	}
}

// firstArgument returns that of the thread's latest system call. The kernel still has it, but tells it only
// at a stop whose siginfo says that it is for seccomp. So the siginfo says that for the length of one request.
func (t *Thread) firstArgument() (first uint64, known bool) {
	var own Siginfo
	if ptracePointer(unix.PTRACE_GETSIGINFO, t.TID, 0, unsafe.Pointer(&own)) != nil {
		return 0, false
	}
	seccomp := Siginfo{Signal: own.Signal, Code: unix.PTRACE_EVENT_SECCOMP<<8 | int32(unix.SIGTRAP)}
	if ptracePointer(unix.PTRACE_SETSIGINFO, t.TID, 0, unsafe.Pointer(&seccomp)) != nil {
		return 0, false
	}
	var call struct {
		kind uint8
		_    [31]byte
		args [6]uint64
	}
	err := ptracePointer(unix.PTRACE_GET_SYSCALL_INFO, t.TID, unsafe.Sizeof(call), unsafe.Pointer(&call))
	// A thread that was killed meanwhile is in its last stop, whose siginfo has to stay.
	var now Siginfo
	if ptracePointer(unix.PTRACE_GETSIGINFO, t.TID, 0, unsafe.Pointer(&now)) == nil && now.Code == seccomp.Code {
		_ = ptracePointer(unix.PTRACE_SETSIGINFO, t.TID, 0, unsafe.Pointer(&own))
	}
	return call.args[0], err == nil && call.kind == unix.PTRACE_SYSCALL_INFO_SECCOMP
}

func (t *Thread) storeRegs() {
	r := t.regs
	switch {
	case t.inCall && r.syscall < 0:
		_ = registerSet(unix.PTRACE_SETREGSET, t.TID, ntSyscall, new(int32(-1)))
	case !t.inCall && r.syscall >= 0 && r.result() == eRestartNoHand:
		r.Regs[0], r.Pc = r.first, r.Pc-syscallSize // It is too late for the kernel to do this.
	case r.syscall < 0 && r.result() == -int64(unix.EINTR):
		t.failedAt = r.site()
	}
	_ = registerSet(unix.PTRACE_SETREGSET, t.TID, unix.NT_PRSTATUS, &r.PtraceRegs)
}

// noteCall comes before an interruption, and looks at the thread while the kernel still knows its call.
func (t *Thread) noteCall() {
	if r := t.Regs(); r != nil {
		t.asleep = new(*r)
	} else {
		t.asleep = sleepingRegs(t.TID, false)
	}
}

// blankRegs returns partial registers that show nothing but a system call's number.
func blankRegs(number int, _ bool) *Regs { return &Regs{syscall: number, partial: true} }

func (r *Regs) compat() bool { return false }
func (r *Regs) pc() *uint64  { return &r.Pc }
func (r *Regs) sp() *uint64  { return &r.Sp }

// Arch returns the instruction set that the thread runs.
func (r *Regs) Arch() *arch.Arch { return arch.ARM64 }

// TP returns the thread pointer.
func (r *Regs) TP() uint64 { return r.tp }

// Syscall returns the number of the system call that the thread is in, or -1.
func (r *Regs) Syscall() int { return max(r.syscall, -1) }

// mayFinish reports whether the thread is in a call that the tracer can take up again.
func (r *Regs) mayFinish() bool { return r.syscall >= 0 && !r.shownOnly }

// DWARF returns the registers by their DWARF numbers. In a system call, the first is its argument and not its result.
func (r *Regs) DWARF() (regs arch.Regs) {
	values := append(r.Regs[:], r.Sp, r.Pc)
	if r.syscall >= 0 {
		values[0] = r.first
	}
	for i, v := range values {
		if !r.partial || v != 0 {
			regs.Set(arch.Reg(i), v)
		}
	}
	return regs
}

func (r *Regs) syscallArgs() [6]*uint64 {
	return [6]*uint64{&r.first, &r.Regs[1], &r.Regs[2], &r.Regs[3], &r.Regs[4], &r.Regs[5]}
}

func (r *Regs) result() int64 { return int64(r.Regs[0]) }

func (r *Regs) setResult(result int64) { r.Regs[0] = uint64(result) }

func (r *Regs) leaveSyscall() { r.syscall = -1 }

func (r *Regs) sameCall(other *Regs) bool {
	return r.site() == other.site() && r.syscall == other.syscall && r.result() == other.result()
}

// entering tells a stop at the entry of a system call from one at its exit. The kernel lends x7 for that.
func (r *Regs) entering() bool { return r.Regs[7] == 0 }

// backOut skips the call that is being entered, and has the thread come to it again.
func (r *Regs) backOut() {
	r.Pc -= syscallSize
	r.leaveSyscall()
}

// prepareCall sets the registers to make a system call with the instruction at the address given.
func (r *Regs) prepareCall(at uint64, c call, args ...uint64) {
	r.Jump(at)
	r.Regs[arch.X8] = uint64(r.number(c))
	r.leaveSyscall()
	copy(r.Regs[:], args)
}

// Jump sets the program counter, and lifts the demand for a landing pad that an indirect branch may have made.
func (r *Regs) Jump(to uint64) {
	const branchType = 3 << 10
	r.Pc, r.Pstate = to, r.Pstate&^branchType
}

// ShadowStack reports whether the processor checks the thread's return addresses against a second stack.
func (t *Thread) ShadowStack() bool {
	var state struct{ enabled, locked, pointer uint64 }
	return registerSet(unix.PTRACE_GETREGSET, t.TID, ntShadowStack, &state) == nil && state.enabled&1 != 0
}
