package evidence

import "github.com/ortrace/ortrace/symbolize/arch"

// Futex returns the word that a collected thread may be waiting on, or 0. A timed wait that was once
// interrupted goes on under another system call's number, but its arguments are still in their registers.
func Futex(a *arch.Arch, t *Thread) uint64 {
	if call := t.Event.Wait.Syscall; call != "futex" && call != "restart_syscall" {
		return 0
	}
	addr, _ := t.Regs.Get(a.SyscallArgs[0])
	return addr
}
