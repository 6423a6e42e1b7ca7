package tracee

import (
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

const (
	// redZone is the room below the stack pointer that belongs to the running function.
	redZone = 128
	// syscallSize is the length of the instruction that makes a system call.
	syscallSize   = 2
	codeAlignment = 1
	// TrapBreakpoint is the Siginfo.Code that the breakpoint instruction raises: SI_KERNEL.
	TrapBreakpoint = 0x80
)

var (
	sysFork      = call{unix.SYS_FORK, 2}
	sysVfork     = call{unix.SYS_VFORK, 190}
	sysEpollWait = call{unix.SYS_EPOLL_WAIT, 256}
)

func syscallInstruction(compat bool) []byte {
	if compat {
		return []byte{0xcd, 0x80}
	}
	return []byte{0x0f, 0x05}
}

// processorState is what a Thread has to remember on this processor alone.
type processorState struct{} //nolint:unused // This one needs nothing.

func (t *Thread) fetchRegs() error {
	return ptracePointer(unix.PTRACE_GETREGS, t.TID, 0, unsafe.Pointer(&t.regs.PtraceRegs))
}

func (t *Thread) storeRegs() {
	_ = ptracePointer(unix.PTRACE_SETREGS, t.TID, 0, unsafe.Pointer(&t.regs.PtraceRegs))
}

// noteCall comes before an interruption. Here the registers go on showing the call.
func (t *Thread) noteCall() {}

// blankRegs returns partial registers that show nothing but a system call's number.
func blankRegs(number int, compat bool) *Regs {
	r := &Regs{partial: true}
	r.Orig_rax = uint64(number)
	if compat {
		r.Cs = compatCS
	}
	return r
}

func (r *Regs) compat() bool { return r.Cs == compatCS }
func (r *Regs) pc() *uint64  { return &r.Rip }
func (r *Regs) sp() *uint64  { return &r.Rsp }

// Arch returns the instruction set that the thread runs.
func (r *Regs) Arch() *arch.Arch {
	if r.compat() {
		return arch.I386
	}
	return arch.AMD64
}

// TP returns the thread pointer.
func (r *Regs) TP() uint64 {
	if r.compat() {
		return r.Gs_base
	}
	return r.Fs_base
}

// Syscall returns the number of the system call that the thread is in, or -1.
func (r *Regs) Syscall() int { return max(int(int32(r.Orig_rax)), -1) }

// mayFinish reports whether the thread is in a call that the tracer can take up again.
func (r *Regs) mayFinish() bool { return r.Syscall() >= 0 }

// DWARF returns the registers by their DWARF numbers.
func (r *Regs) DWARF() (regs arch.Regs) {
	values := []uint64{r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rip}
	if r.compat() {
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
	if r.compat() {
		return [6]*uint64{&r.Rbx, &r.Rcx, &r.Rdx, &r.Rsi, &r.Rdi, &r.Rbp}
	}
	return [6]*uint64{&r.Rdi, &r.Rsi, &r.Rdx, &r.R10, &r.R8, &r.R9}
}

func (r *Regs) result() int64 {
	if r.compat() {
		return int64(int32(r.Rax))
	}
	return int64(r.Rax)
}

func (r *Regs) setResult(result int64) { r.Rax = uint64(result) }

func (r *Regs) leaveSyscall() { r.Orig_rax = ^uint64(0) }

func (r *Regs) sameCall(other *Regs) bool {
	return r.Rip == other.Rip && r.Rsp == other.Rsp && r.Orig_rax == other.Orig_rax && r.Rax == other.Rax
}

// entering tells a stop at the entry of a system call from one at its exit.
func (r *Regs) entering() bool { return r.result() == -int64(unix.ENOSYS) }

// backOut skips the call that is being entered, and has the thread come to it again.
func (r *Regs) backOut() {
	r.Rax, r.Rip = r.Orig_rax, r.Rip-syscallSize
	r.leaveSyscall()
}

// prepareCall sets the registers to make a system call with the instruction at the address given.
func (r *Regs) prepareCall(at uint64, c call, args ...uint64) {
	r.Rip, r.Rax = at, uint64(r.number(c))
	r.leaveSyscall()
	for i, arg := range args {
		*r.syscallArgs()[i] = arg
	}
}

// ShadowStack reports whether the processor checks the thread's return addresses against a second stack.
func (t *Thread) ShadowStack() bool {
	const ntX86Shstk = 0x204
	var pointer [8]byte
	vector := unix.Iovec{Base: &pointer[0], Len: uint64(len(pointer))}
	return ptracePointer(unix.PTRACE_GETREGSET, t.TID, ntX86Shstk, unsafe.Pointer(&vector)) == nil
}
