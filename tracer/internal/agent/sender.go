package agent

import (
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"golang.org/x/sys/unix"
)

// Package os/signal does not say who sent a signal. So a few instructions are put
// ahead of Go's handler, which note the sender's id and then jump to that handler.

var (
	// senders and handlers are indexed by signal, and shared with noteSender.
	senders  [32]atomic.Int32
	handlers [32]uintptr
)

// noteSenderAddress returns the address of the handler, which is written in assembly.
func noteSenderAddress() uintptr

var watchSenders = sync.OnceFunc(func() {
	const saSiginfo, sigsetSize = 4, 8
	for _, signal := range []uintptr{uintptr(unix.SIGINT), uintptr(unix.SIGQUIT), uintptr(unix.SIGTERM)} {
		var action struct{ handler, flags, restorer, mask uintptr }
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, 0, uintptr(unsafe.Pointer(&action)), sigsetSize, 0, 0)
		if action.handler > tracee.SigIgn && action.flags&saSiginfo != 0 {
			handlers[signal], action.handler = action.handler, noteSenderAddress()
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&action)), 0, sigsetSize, 0, 0)
		}
	}
})

// senderOf returns who last sent this process the signal.
func senderOf(signal syscall.Signal) backend.Sender {
	if !backend.AsksToStop(signal) {
		return backend.Sender{}
	}
	return tracee.SenderOf(int(senders[signal].Swap(0)))
}
