package tracee

import (
	"encoding/binary"
	"os"
	"os/signal"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"golang.org/x/sys/unix"
)

// Inherited returns the ignored and blocked signals that this process was started with.
//
// Go's runtime takes over most signals before any package runs, and has no API
// for what it found. Its own records are found by the executable's symbols. In a
// build without them (-ldflags=-s) only what the runtime left alone is known.
func Inherited() backend.Signals {
	signals := backend.Signals{Blocked: sigmask(unix.SIG_BLOCK, 0)}
	var handlers [8 * (maxSignal + 1)]byte
	var mask [8]byte
	if readOwn(map[string][]byte{"runtime.fwdSig": handlers[:], "runtime.initSigmask": mask[:]}) {
		signals.Blocked = binary.LittleEndian.Uint64(mask[:])
	}
	for s := syscall.Signal(1); s <= maxSignal; s++ {
		if binary.LittleEndian.Uint64(handlers[8*s:]) == SigIgn || signal.Ignored(s) || swapAction(s, nil).handler == SigIgn {
			signals.Ignored |= Bit(s)
		}
	}
	signals.Ignored &^= selfIgnored.Load()
	return signals
}

// selfIgnored holds the signals that IgnoreLibcSignals has ignored.
var selfIgnored atomic.Uint64

// IgnoreLibcSignals keeps a signal to the process group from ending this process. Go's runtime leaves
// three signals to libc, at their fatal default, and the last of them is glibc's SIGRTMIN.
func IgnoreLibcSignals() {
	for s := unix.Signal(32); s <= 34; s++ {
		if swapAction(s, nil).handler == 0 {
			selfIgnored.Or(Bit(s))
			swapAction(s, &sigaction{handler: SigIgn})
		}
	}
}

// readOwn reads variables of this process by name.
func readOwn(variables map[string][]byte) bool {
	image, err := mapOwnFile()
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(image) }()
	self, err := symbolize.Parse("/proc/self/exe", image)
	if err != nil {
		return false
	}
	memory, err := os.Open("/proc/self/mem")
	if err != nil {
		return false
	}
	defer memory.Close()
	anchor, ok := self.Lookup("runtime.GC")
	if !ok {
		return false
	}
	bias := uint64(reflect.ValueOf(runtime.GC).Pointer()) - anchor.Addr
	for name, into := range variables {
		symbol, ok := self.Lookup(name)
		if !ok || symbol.Size != uint64(len(into)) {
			return false
		}
		if _, err := memory.ReadAt(into, int64(bias+symbol.Addr)); err != nil {
			return false
		}
	}
	return true
}

// mapOwnFile is much quicker than reading the symbols, and safe: the kernel lets nobody write a file that is running.
func mapOwnFile() ([]byte, error) {
	file, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
}

// inheritedFileLimit returns the limit on open files that Go's runtime raised at
// start-up. syscall.Exec puts it back for the next program, even if there is none.
var inheritedFileLimit = sync.OnceValue(func() (inherited unix.Rlimit) {
	var raised unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &raised)
	_ = syscall.Exec("", nil, nil)
	_ = unix.Prlimit(0, unix.RLIMIT_NOFILE, &raised, &inherited)
	return inherited
})
