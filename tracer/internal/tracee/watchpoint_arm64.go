package tracee

import "golang.org/x/sys/unix"

// watchpoints is the kernel's struct user_hwdebug_state, cut to the four that every processor has.
type watchpoints struct {
	_    uint64
	each [4]struct{ addr, control uint64 }
}

// Watch has the stopped thread raise SIGTRAP at each write to the byte at one of the addresses. An address of 0
// stands for none. It lasts until an exec, even if the thread is let go. A new thread or process starts with none.
func (t *Thread) Watch(addrs [4]uint64) error {
	const enabled, inProgram, onWrite, oneByte = 1, 2 << 1, 2 << 3, 1 << 5
	var state watchpoints
	for n, addr := range addrs {
		state.each[n].addr, state.each[n].control = addr, inProgram|onWrite|oneByte
		if addr != 0 {
			state.each[n].control |= enabled
		}
	}
	t.watched = addrs
	return registerSet(unix.PTRACE_SETREGSET, t.TID, ntWatchpoints, &state)
}

// AtWatchpoint reports whether the thread's signal is the one that Watch raises.
func (t *Thread) AtWatchpoint() bool {
	if t.signal != unix.SIGTRAP || t.Siginfo().Code != trapHardware {
		return false
	}
	t.writing = t.Siginfo().Addr
	return true
}

// TakeWrites returns a bit for each watched address that the stopped thread may just have written to.
// The trap comes before the write, so this steps over that.
func (t *Thread) TakeWrites() (written uint64) {
	// The trap names some byte of the access, and the widest clears a line of the cache.
	const widest = 64
	at, watched := t.writing, t.watched
	t.writing = 0
	if at == 0 || t.Watch([4]uint64{}) != nil {
		return 0
	}
	stepped := t.Step()
	if t.Watch(watched) != nil || !stepped {
		return 0
	}
	for n, addr := range watched {
		if addr != 0 && max(addr, at)-min(addr, at) < widest {
			written |= 1 << n
		}
	}
	return written
}
