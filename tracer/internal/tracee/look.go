package tracee

import (
	"os"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/internal/backend"
)

// Sleeper is a thread that is off its processor, seen without waking it. It need not be traced.
type Sleeper struct {
	// Thread has no stack, and of the registers only the stack pointer, the program counter and a call's arguments.
	backend.Thread
	seen string
}

// Asleep returns nil, and no error, for a thread that runs or is ready to.
func Asleep(tid int, a *arch.Arch) (*Sleeper, error) {
	text, err := os.ReadFile(procPath(tid, "syscall"))
	regs := parseSleeping(string(text), a.WordSize == 4)
	if regs == nil {
		return nil, err
	}
	return &Sleeper{backend.Thread{TID: tid, Regs: regs.DWARF(), Syscall: regs.Syscall()}, string(text)}, nil
}

// Woke reports whether the thread has moved on, so that what was read of its stack may be a mixture.
func (s *Sleeper) Woke() bool {
	text, _ := os.ReadFile(procPath(s.TID, "syscall"))
	return string(text) != s.seen
}

// Finishing returns the registers of a thread whose interrupted call is being finished, or nil.
func (t *Thread) Finishing() *Regs {
	if t.call == nil || !t.call.restarted {
		return nil
	}
	return &t.call.regs
}

// Peek is Interrupt for one thread, while the others run on.
func (t *Thread) Peek() error {
	t.peeked = true
	return t.Interrupt()
}
