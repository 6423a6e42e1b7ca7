//go:build amd64 || arm64

package main

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// dieOf ends ortrace as the signal's default action does, but without a core dump of its own.
// It returns only in process 1, which the kernel shields from its own signals.
func dieOf(signal syscall.Signal) {
	const sigsetSize = 8
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	// Go's runtime keeps its handler through signal.Reset, and would print its own goroutines.
	var defaultAction [4]uintptr
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&defaultAction)), 0,
		sigsetSize, 0, 0)
	runtime.LockOSThread()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), signal)
}
