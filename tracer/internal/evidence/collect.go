package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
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
	emit      func(trace.Event)
	allocator allocator
}

// Collect fills in each thread's wait and emits the evidence for a capture.
// It reads the program's code only after a crash, or where there may be a hang.
func Collect(scene *Scene, emit func(trace.Event)) {
	c := &collector{scene, newProgram(scene.Space, scene.Capture.Memory), emit, allocatorOf(scene.Space)}
	victim := c.victim()
	stuck := victim == nil && scene.Capture.Reason != trace.CaptureExit
	c.waits(stuck)
	if victim != nil && c.abortsOnPurpose(victim, c.deathTest(victim)) {
		return
	}
	c.keyValues()
	c.keyReads(victim)
	switch {
	case victim != nil:
		path := c.path(victim, victim.Frames[victim.Event.Interrupted:], victim.Event.Interrupted)
		c.crash(victim, path)
		// Whoever last wrote to a dead frame is not to blame.
		if !c.deadLocal(victim, path) && !c.origins(victim, path) {
			c.originsInInterpreter(victim)
		}
		c.bindings(victim, path)
		c.terminated(victim, path)
		c.imbalance(victim)
		c.hiddenCalls(victim)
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
	if t.Syscall >= 0 || c.Capture.Reason == trace.CaptureExit {
		t.Event.Interrupted = c.interrupted(t)
	}
	if t.Event.Interrupted > 0 || c.Capture.Reason == trace.CaptureSignal && slices.Contains(crashSignals, unix.Signal(c.Capture.Signal)) {
		return t
	}
	return nil
}

// interrupted returns the frame that failed, if the thread is in a handler of that failure, or else 0.
// A crash reporter catches a fault or an abort, and then exits or raises a signal itself.
func (c *collector) interrupted(t *Thread) int {
	// The frame of the signal's trampoline is exact too, and comes just before.
	i := len(t.Frames) - 1
	for i > 0 && !t.Frames[i].Exact {
		i--
	}
	if i < 2 {
		return 0
	}
	// The kernel saves the number of the thread's last fatal trap with the registers.
	signal := &c.Space.Arch.Signal
	context, _ := t.Frames[i-1].Regs.Get(c.Space.Arch.SP)
	trap, _ := c.wordIn(t.Stack, context+signal.TrapAt)
	faulted := c.Capture.Code > 0 || slices.Contains(signal.Faults, trap)
	if faulted || slices.ContainsFunc(t.Frames[i:min(i+4, len(t.Frames))], func(f unwind.Frame) bool { return c.enclosing(inside(&f)) == "abort" }) {
		return i
	}
	return 0
}

// Terminating reports a stack under std::terminate, which throws the exception again only to print its message.
func Terminating(s *addrspace.Space, stack *trace.Stack) bool {
	p := newProgram(s, nil)
	return stack != nil && slices.ContainsFunc(stack.Locations[:min(len(stack.Locations), 8)], func(l *trace.Location) bool {
		return l.Module != nil && (l.Module.System || l.Module == stack.Locations[0].Module) && p.enclosing(l.Addr-1) == terminate
	})
}

// Caller returns the function that reached a probed function of libc by a tail call, or nil if none did.
// regs are those at the probe, and ret is the return address there.
func Caller(s *addrspace.Space, regs *arch.Regs, ret uint64) *trace.TailCall {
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
