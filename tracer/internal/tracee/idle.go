package tracee

import (
	"syscall"
	_ "unsafe" // For go:linkname.
)

// The runtime promises to keep these two as they are: see go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// SleepIn makes a system call that is expected to sleep, and gives up the goroutine's processor first.
//
// A goroutine in an ordinary system call keeps its processor for up to 10 ms, and
// meanwhile the runtime's monitor wakes some sixty times. On a busy machine each
// of those preempts a thread of the traced program.
//
//go:uintptrescapes
//go:nosplit
//go:norace
func SleepIn(trap, a1, a2, a3, a4 uintptr) (int, syscall.Errno) {
	entersyscallblock()
	result, _, errno := syscall.RawSyscall6(trap, a1, a2, a3, a4, 0, 0)
	exitsyscall()
	return int(result), errno
}
