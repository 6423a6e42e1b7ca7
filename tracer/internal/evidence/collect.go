package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/internal/space"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// The budgets, in instructions read. The disassembler reads a few million a second.
const (
	frameBudget      = 12_000
	destructorBudget = 4_000
	// stackBudget is shared by the frames of a capture, and historyBudget by the destructors that have run.
	stackBudget, historyBudget = 400_000, 400_000
)

// collector gathers the evidence of one capture.
type collector struct {
	*Scene
	*program
	emit func(trace.Event)
}

// Collect fills in each thread's wait and emits the evidence for a capture.
// It reads the program's code only after a crash, or where there may be a hang.
func Collect(scene *Scene, emit func(trace.Event)) {
	c := &collector{scene, newProgram(scene.Space, scene.Capture.Memory), emit}
	victim := c.victim()
	stuck := victim == nil && scene.Capture.Reason != trace.CaptureExit
	c.waits(stuck)
	c.keyValues()
	c.keyReads(victim)
	switch {
	case victim != nil:
		path := c.path(victim, victim.Frames[victim.Event.Interrupted:], victim.Event.Interrupted)
		c.crash(victim, path)
		c.bindings(victim, path)
		c.terminated(victim, path)
		c.imbalance(victim)
	case stuck:
		c.hang()
	}
}

var crashSignals = []unix.Signal{unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGABRT, unix.SIGTRAP, unix.SIGSYS}

// victim returns the thread that crashed, or nil.
func (c *collector) victim() *Thread {
	i := slices.IndexFunc(c.Threads, func(t *Thread) bool { return t.TID == c.Capture.TID })
	if i < 0 {
		return nil
	}
	t := c.Threads[i]
	// A crash reporter catches the fault, and then exits or raises a signal itself.
	if c.Capture.Code > 0 && (t.Syscall >= 0 || c.Capture.Reason == trace.CaptureExit) {
		for i, frame := range t.Frames {
			if frame.Exact {
				t.Event.Interrupted = i
			}
		}
	}
	if t.Event.Interrupted > 0 || c.Capture.Reason == trace.CaptureSignal && slices.Contains(crashSignals, unix.Signal(c.Capture.Signal)) {
		return t
	}
	return nil
}

// Caller returns the function that reached a probed function of libc by a tail call, or nil if none did.
// regs are those at the probe, and ret is the return address there.
func Caller(s *space.Space, regs *arch.Regs, ret uint64) *trace.TailCall {
	p := newProgram(s, nil)
	// A short function that ends in a jump has seldom changed the register that it was called through.
	call, ok := p.reader.CallBefore(ret, regs)
	if !ok {
		return nil
	}
	probed, _ := regs.Get(s.Arch.PC)
	name := p.enclosing(probed)
	reaches := func(c disasm.Call) bool {
		to, _ := c.Target.Exact()
		im := s.Loaded(to)
		return c.Symbol != "" && c.Symbol == name || im != nil && im.Contains(probed) && (im.Module.System || probed-to < 64)
	}
	if reaches(call) {
		return nil
	}
	var find func(c disasm.Call, depth int) uint64
	find = func(c disasm.Call, depth int) uint64 {
		entry, exact := c.Target.Exact()
		if !exact {
			entry, exact = p.initialValue(c.Target)
		}
		if !exact || !p.own(entry) || depth > maxTailCalls {
			return 0
		}
		for _, next := range p.reader.Function(entry, 0).Calls {
			if !next.Tail {
				continue
			}
			if reaches(next) {
				return next.Next
			}
			if found := find(next, depth+1); found != 0 {
				return found
			}
		}
		return 0
	}
	event := &trace.TailCall{Frame: 1}
	if jump := find(call, 0); jump != 0 {
		event.Function = s.Caller(jump)
	}
	return event
}
