package ptrace

import (
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"golang.org/x/sys/unix"
)

// When a thread that blocks or ignores SIGTRAP runs a breakpoint, the kernel unblocks
// the signal and resets its handler before the tracer hears of it. The handler is
// therefore noted when the program sets it, and put back before anyone can tell:
// before a SIGTRAP of the program's own, before sigaction, at exec and at detach.
// The old mask is recorded nowhere, and has to be inferred.

var (
	trapBit = tracee.Bit(unix.SIGTRAP)
	// A thread that blocks these has blocked everything.
	trapKin = tracee.Bit(unix.SIGILL, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV)
)

// trapAction is how a process wants SIGTRAP treated.
type trapAction struct {
	handler uint64
	// once reports SA_RESETHAND.
	once bool
	// doubted reports a breakpoint since the handler was last seen in place.
	doubted bool
}

func (p *process) learnTrap() {
	status, _ := tracee.ReadStatus(p.PID)
	if status.Ignored&trapBit != 0 {
		p.trap.handler = tracee.SigIgn
	}
	if status.Caught&trapBit == 0 {
		return
	}
	for _, t := range p.Threads() {
		if handler, once, err := t.Handler(unix.SIGTRAP); err == nil {
			p.trap = trapAction{handler: handler, once: once}
			return
		}
	}
}

// inheritTrap carries an ignored SIGTRAP over an exec.
func (p *process) inheritTrap(old *process, t *tracee.Thread) {
	if old != nil && old.trap.handler == tracee.SigIgn && old.trap.doubted {
		p.trap = old.trap
		p.mendTrap(t)
		return
	}
	p.learnTrap()
}

// mendTrap puts the handler back, and reports whether it had been lost and whether it is in place now.
func (p *process) mendTrap(t *tracee.Thread) (lost, ok bool) {
	if p.trap.handler == 0 || !p.trap.doubted {
		return false, true
	}
	status, err := tracee.ReadStatus(t.TID)
	lost = err == nil && (status.Ignored|status.Caught)&trapBit == 0
	if lost {
		p.mends++
		err = t.SetHandler(unix.SIGTRAP, p.trap.handler)
	}
	// Another thread may have run a breakpoint that is yet to be reported, and will raise the doubt again.
	p.trap.doubted = err != nil
	return lost, err == nil
}

// deliverTrap prepares for a SIGTRAP that is the program's own.
func (p *process) deliverTrap(t *thread, info tracee.Siginfo) {
	switch {
	case p.trap.handler == 0:
	case p.trap.handler == tracee.SigIgn && info.Code <= 0:
		t.Suppress()
	case p.trap.handler == tracee.SigIgn:
		p.trap.handler = 0 // A trap cannot be ignored.
	default:
		// Mending raises the signal anew, and it comes by here again.
		if lost, _ := p.mendTrap(t.Thread); !lost && p.trap.once {
			p.trap = trapAction{}
		}
	}
}

func (b *Backend) atSigaction(t *thread, signal unix.Signal, action uint64) {
	if signal != unix.SIGTRAP {
		return
	}
	p, size := t.process(), t.Regs().Arch().WordSize
	p.mendTrap(t.Thread)
	// In glibc and in musl the handler is followed by a set of 128 bytes, and then the flags.
	const setSize, resetHand = 128, 0x80000000
	if handler, ok := b.pages.word(action, size); ok {
		flags, _ := b.pages.word(action+uint64(size+setSize), 4)
		p.trap = trapAction{handler: handler, once: flags&resetHand != 0}
	}
}

// noteMask is for a stop that no breakpoint has caused.
func (t *thread) noteMask() {
	if mask := t.Mask(); mask&trapBit != 0 {
		t.mask = mask
	}
}

// wasTrapBlocked tells whether the thread blocked SIGTRAP until its breakpoint. A lost
// handler proves it, and one that is still there disproves it. Otherwise the rest of the mask decides.
func (p *process) wasTrapBlocked(t *thread) bool {
	mask := t.Mask()
	likely := mask&trapKin == trapKin || mask|trapBit == t.mask
	certain := p.Alone() && !p.trap.doubted
	p.trap.doubted = true
	// One that is pending would have been taken by now.
	if !likely && (p.Alone() || p.trap.handler > tracee.SigIgn) && t.SharedPending()&trapBit != 0 {
		likely = true
	}
	// Setting it to be ignored would drop the traps that other threads have yet to report.
	if p.trap.handler == tracee.SigIgn && p.Alone() {
		p.mendTrap(t.Thread)
	}
	if p.trap.handler <= tracee.SigIgn || !likely && !p.Alone() {
		return likely
	}
	lost, _ := p.mendTrap(t.Thread)
	if certain && lost {
		t.mask = mask | trapBit
	}
	return lost && (likely || certain)
}

// hiddenTrap is for a SIGTRAP that was sent, and that a thread takes just past a breakpoint. Signals of a kind
// do not queue, so it may stand for the breakpoint's too. Either it came at that very moment, or it was blocked
// and pending until the breakpoint unblocked it. Then the handler is gone, or another thread has just had it put back.
func (b *Backend) hiddenTrap(t *thread, s *site, now int64) (served bool) {
	p, info := t.process(), t.Siginfo()
	status, _ := tracee.ReadStatus(t.TID)
	lost := status.Caught&trapBit == 0 || p.mends != t.mends
	blocked := lost && p.trap.handler != tracee.SigIgn && !s.lifted
	// Past an instruction of one byte, the thread may simply have run it.
	if !blocked && s.length == trapAdvance {
		return false
	}
	t.Regs().SetPC(s.addr)
	t.Changed()
	if !blocked {
		return false
	}
	t.Suppress()
	p.trap.doubted = true
	p.mendTrap(t.Thread)
	t.mask = t.Mask() | trapBit
	b.arrived(t, s, true, now)
	t.Resend(info)
	return true
}

func (t *thread) blockTrap(blocked bool) {
	if blocked {
		t.SetMask(t.Mask() | trapBit)
	}
}
