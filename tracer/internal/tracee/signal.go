package tracee

import (
	"iter"
	"unsafe"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"golang.org/x/sys/unix"
)

// Bit returns the set of the given signals, as the kernel writes it.
func Bit(signals ...unix.Signal) (set uint64) {
	for _, s := range signals {
		set |= 1 << (s - 1)
	}
	return set
}

// ignoredByDefault holds the signals that do nothing to a running process without a handler.
var ignoredByDefault = Bit(unix.SIGCHLD, unix.SIGCONT, unix.SIGURG, unix.SIGWINCH)

// faultSignals holds the signals that an instruction can raise.
var faultSignals = Bit(unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGTRAP)

// Inert returns the signals that the process ignores, by choice or by default.
func (s Status) Inert() uint64 { return s.Ignored | ignoredByDefault&^s.Caught }

func stops(s unix.Signal) bool {
	return s == unix.SIGSTOP || s == unix.SIGTSTP || s == unix.SIGTTIN || s == unix.SIGTTOU
}

// The values of Siginfo.Code for SIGTRAP.
const (
	trapStep     = 2
	trapHardware = 4
)

// Siginfo is siginfo_t, which has the tracer's layout whatever the program's.
type Siginfo struct {
	Signal, _, Code, _ int32
	// Addr is the address of a fault, if Code is positive. For a signal that was sent, its lower half is the sender.
	Addr uint64
	_    [104]byte
}

// Signal returns the signal that the stopped thread is about to receive, or 0.
func (t *Thread) Signal() unix.Signal { return t.signal }

// Suppress drops the signal that the thread is about to receive.
func (t *Thread) Suppress() { t.signal = 0 }

// Siginfo describes the signal that the thread is about to receive.
func (t *Thread) Siginfo() Siginfo { return t.info }

// SetSiginfo changes what the signal's handler will be told.
func (t *Thread) SetSiginfo(info Siginfo) {
	t.info = info
	_ = ptracePointer(unix.PTRACE_SETSIGINFO, t.TID, 0, unsafe.Pointer(&info))
}

// Resend raises a signal again that was taken from the thread's queue too early.
func (t *Thread) Resend(info Siginfo) {
	t.resent = &info
	_ = unix.Tgkill(t.Process.PID, t.TID, unix.Signal(info.Signal)) // A thread that was killed needs none.
}

func (t *Thread) restoreSiginfo() {
	if t.resent != nil && unix.Signal(t.resent.Signal) == t.signal {
		t.SetSiginfo(*t.resent)
		t.resent = nil
	}
}

// Fatal reports whether the signal that the thread is about to receive ends its process.
func (t *Thread) Fatal() bool {
	if t.signal == 0 || stops(t.signal) || Bit(t.signal)&ignoredByDefault != 0 {
		return false
	}
	status, err := ReadStatus(t.TID)
	return err == nil && (status.Ignored|status.Caught)&Bit(t.signal) == 0 && (!status.Init || t.Siginfo().Code > 0)
}

// Ignores reports whether the signal that the thread is about to receive would not have woken it untraced.
func (t *Thread) Ignores() bool {
	status, _ := ReadStatus(t.TID)
	return t.signal != 0 && status.Inert()&Bit(t.signal) != 0
}

// Sender returns who sent the signal that the thread is about to receive.
func (t *Thread) Sender() backend.Sender {
	const siUser, siQueue, siTkill = 0, -1, -6
	if code := t.info.Code; code != siUser && code != siQueue && code != siTkill {
		return backend.Sender{}
	}
	// The id is one of the thread's own pid namespace.
	if status, _ := ReadStatus(t.TID); status.Nested {
		return backend.Sender{}
	}
	return SenderOf(int(int32(t.info.Addr)))
}

// SenderOf names a process that has just sent a signal, unless it has ended since.
func SenderOf(pid int) backend.Sender {
	status, _ := ReadStatus(pid)
	return backend.Sender{PID: pid, Name: status.Name}
}

// Takes reports whether the process would handle a signal, or take it by sigwait or from a signalfd.
func (p *Process) Takes(signal unix.Signal) bool {
	tid := p.liveTID()
	if status, _ := ReadStatus(tid); (status.Caught|status.Blocked)&Bit(signal) != 0 {
		return true
	}
	// The kernel unblocks what a thread waits for.
	regs := sleepingRegs(tid, p.is32())
	return regs != nil && regs.in(sysSigtimedwait, sysSigtimedwait64)
}

// EnterHandler delivers the thread's signal, and returns the address of the handler, where the thread is
// stopped again. If it returns 0 there was none, or the thread is in another stop, which the loop shows later.
func (t *Thread) EnterHandler() uint64 {
	// A step into a handler ends before its first instruction, and raises no real SIGTRAP.
	if t.run(unix.PTRACE_SINGLESTEP) != nil {
		return 0
	}
	status, ok := t.Process.loop.await(t.TID)
	if !ok {
		return 0
	}
	t.arrive(status)
	if t.signal != unix.SIGTRAP || !t.load() || t.info.Code <= 0 || t.info.Code == TrapBreakpoint {
		t.report()
		return 0
	}
	t.Suppress()
	if t.info.Code != int32(unix.SIGTRAP) {
		return 0
	}
	return t.regs.PC()
}

// Mask returns the signals that the stopped thread blocks.
func (t *Thread) Mask() (mask uint64) {
	_ = ptracePointer(unix.PTRACE_GETSIGMASK, t.TID, unsafe.Sizeof(mask), unsafe.Pointer(&mask))
	return mask
}

// SetMask sets the signals that the stopped thread blocks.
func (t *Thread) SetMask(mask uint64) {
	_ = ptracePointer(unix.PTRACE_SETSIGMASK, t.TID, unsafe.Sizeof(mask), unsafe.Pointer(&mask))
}

// TrapPending reports whether the stopped thread has run into a breakpoint whose signal is still queued.
func (t *Thread) TrapPending() bool {
	if event(t.status) != unix.PTRACE_EVENT_STOP {
		return false
	}
	for info := range t.pending(0) {
		if unix.Signal(info.Signal) == unix.SIGTRAP && info.Code > 0 {
			return t.Mask()&Bit(unix.SIGTRAP) == 0
		}
	}
	return false
}

// SharedPending returns the signals that are queued for the stopped thread's process as a whole.
func (t *Thread) SharedPending() (set uint64) {
	for info := range t.pending(unix.PTRACE_PEEKSIGINFO_SHARED) {
		set |= Bit(unix.Signal(info.Signal))
	}
	return set
}

// pending yields the queue of signals that flags selects.
func (t *Thread) pending(flags uint32) iter.Seq[*Siginfo] {
	return func(yield func(*Siginfo) bool) {
		var infos [8]Siginfo
		args := struct {
			offset    uint64
			flags, nr uint32
		}{0, flags, uint32(len(infos))}
		for ; ; args.offset += uint64(len(infos)) {
			n, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_PEEKSIGINFO, uintptr(t.TID),
				uintptr(unsafe.Pointer(&args)), uintptr(unsafe.Pointer(&infos)), 0, 0)
			if errno != 0 || n == 0 {
				return
			}
			for i := range n {
				if !yield(&infos[i]) {
					return
				}
			}
		}
	}
}

// sigaction is the kernel's struct, not libc's.
type sigaction struct {
	handler, flags, restorer, mask uint64
}

const (
	// SigIgn is the handler of an ignored signal.
	SigIgn      = 1
	saRestart   = 0x10000000
	saResetHand = 0x80000000
	sigsetSize  = 8
	maxSignal   = 64
)

func swapAction(signal unix.Signal, action *sigaction) (old sigaction) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(&old)), sigsetSize, 0, 0)
	return old
}

func sigmask(how int, set uint64) (old uint64) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGPROCMASK, uintptr(how), uintptr(unsafe.Pointer(&set)), uintptr(unsafe.Pointer(&old)), sigsetSize, 0, 0)
	return old
}
