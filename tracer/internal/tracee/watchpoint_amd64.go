package tracee

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The debug registers that follow the four addresses.
const (
	debugStatus  = 6
	debugControl = 7
)

// debugRegs is offsetof(struct user, u_debugreg).
const debugRegs = 848

func (t *Thread) setDebugReg(n int, value uint64) error {
	return ptrace(unix.PTRACE_POKEUSR, t.TID, uintptr(debugRegs+8*n), uintptr(value))
}

// Watch has the stopped thread raise SIGTRAP after each write to the byte at one of the addresses. An address of 0
// stands for none. It lasts until an exec, even if the thread is let go. A new thread or process starts with none.
func (t *Thread) Watch(addrs [4]uint64) error {
	var control uint64
	for n, addr := range addrs {
		if addr == 0 {
			continue
		}
		if err := t.setDebugReg(n, addr); err != nil {
			return err
		}
		const enabled, onWrite = 1, 1
		control |= enabled<<(2*n) | onWrite<<(16+4*n)
	}
	return t.setDebugReg(debugControl, control)
}

// AtWatchpoint reports whether the thread's signal is the one that Watch raises.
func (t *Thread) AtWatchpoint() bool {
	return t.signal == unix.SIGTRAP && t.Siginfo().Code == trapHardware
}

// TakeWrites returns a bit for each watched address that the stopped thread has just written to, and forgets them.
func (t *Thread) TakeWrites() uint64 {
	var status uint64
	if ptracePointer(unix.PTRACE_PEEKUSR, t.TID, debugRegs+8*debugStatus, unsafe.Pointer(&status)) != nil || status&0xf == 0 {
		return 0
	}
	_ = t.setDebugReg(debugStatus, 0) // A thread that was killed writes no more.
	return status & 0xf
}
