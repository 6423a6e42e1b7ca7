package ptrace

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

func (b *Backend) stopped(stop *tracee.Stop) {
	if stop.Kind == tracee.Exec {
		b.executed(stop)
		return
	}
	t, ok := stop.Thread.Data.(*thread)
	if !ok {
		return
	}
	// Reading the registers also waits until the thread has left its processor, and perf has said so.
	regs := t.Regs()
	now := clock()
	b.states.stop(t, now)
	b.peeked(t, stop, now)
	switch {
	case stop.Kind == tracee.Gone:
		b.gone(t, stop)
	case stop.Kind == tracee.Fork || stop.Kind == tracee.Clone:
		b.born(t, stop, now)
	case regs == nil: // It was killed meanwhile.
	case stop.Kind == tracee.Signal:
		b.signalled(t, now)
	case stop.Kind == tracee.Untraced:
		b.letGo(t.process(), "for its leak check, which needs ptrace itself", nil)
	case stop.Kind == tracee.Exiting:
		b.exiting(t, stop.Status)
	}
}

func (b *Backend) resumed(held *tracee.Thread) {
	if t, ok := held.Data.(*thread); ok {
		t.edits, t.mends = b.edits, t.process().mends
		b.updateCells(t, t.process().cells)
		b.states.resume(t)
	}
}

func (b *Backend) executed(stop *tracee.Stop) {
	held := stop.Thread
	old, _ := held.Process.Data.(*process)
	if old != nil && old.joined {
		// An attach in the middle of this exec has put its breakpoints into the new program.
		for _, s := range old.code.sites {
			_ = s.remove(held.Process.Memory()) // A process that was killed needs no mending.
		}
	}
	if t, ok := held.Data.(*thread); ok {
		b.states.stop(t, clock())
		t.ended = true
	}
	p := b.addProcess(held.Process, newCode())
	p.inheritTrap(old, held)
	now := clock()
	t := b.addThread(held, now, trace.Runnable)
	t.noteMask()
	b.sink.Exec(t.at(now), stop.Caller)
	b.states.change(t, now, trace.Stopped, 0)
	if b.root == 0 {
		b.root = p.PID
		b.states.follow(held.Process)
	}
	b.keepPrivileges(t)
}

func (b *Backend) born(parent *thread, stop *tracee.Stop, now int64) {
	p := parent.process()
	child := b.addThread(stop.Child, now, trace.Runnable)
	child.mask = parent.mask
	if stop.Kind == tracee.Clone {
		var tp uint64
		if regs := child.Regs(); regs != nil {
			tp = regs.TP()
		}
		b.sink.ThreadStart(parent.at(now), child.TID, tp)
		return
	}
	child.slots, child.replays = parent.slots, slices.Clone(parent.replays)
	code := p.code
	if !stop.Shared {
		// The memory is opened now, as the child may make that impossible later.
		code = code.fork(child.Process.Memory(), parent.edits)
	}
	q := b.addProcess(child.Process, code)
	q.trap, q.sanitizer = p.trap, p.sanitizer
	q.cells = p.cells
	if q.trap.handler == tracee.SigIgn {
		q.mendTrap(child.Thread)
	}
	b.sink.Fork(parent.at(now), q.PID)
	if code.disarmed {
		b.sink.Gap(child.at(now), trace.GapProbe, now, 0, fmt.Sprintf("process %d has no probes, as its parent had none", q.PID))
	} else if q.Memory().Err() != nil && !stop.Shared {
		b.disarmUnreadable(child, now)
	}
	if b.killed != nil {
		q.Kill()
	}
}

func (b *Backend) signalled(t *thread, now int64) {
	if b.wrote(t, now) {
		return
	}
	p, regs, info := t.process(), t.Regs(), t.Siginfo()
	if s := p.code.sites[regs.PC()-trapAdvance]; s != nil && t.Signal() == unix.SIGTRAP {
		if info.Code == tracee.TrapBreakpoint {
			regs.SetPC(s.addr)
			t.Changed()
			t.Suppress()
			b.arrived(t, s, p.wasTrapBlocked(t), now)
			return
		}
		if b.hiddenTrap(t, s, now) {
			return
		}
	}
	p.code.leaveCopy(t)
	if addr, _, ok := p.code.original(info.Addr); ok && info.Code > 0 && isFault(t.Signal()) {
		info.Addr = addr
		t.SetSiginfo(info)
	}
	if t.Signal() == unix.SIGTRAP {
		p.deliverTrap(t, info)
	}
	if info.Code > 0 && isFault(t.Signal()) {
		t.fault = fault{t.Signal(), int(info.Code), info.Addr, now}
	}
	if !p.died && t.Fatal() {
		b.captureSignal(t, info, now)
		b.letInitDie(t)
	} else if backend.AsksToStop(t.Signal()) {
		b.reportHandler(t, now)
	}
}

func (b *Backend) exiting(t *thread, status unix.WaitStatus) {
	killed := t.Killed()
	p := t.process()
	captured := p.exited || p.died || b.killed != nil
	if killed && !captured && !p.replaced {
		b.captureEnd(p, status)
	}
	b.states.name(t, clock())
	b.endThread(t, killed)
}

func (b *Backend) endThread(t *thread, killed bool) {
	if !t.ended {
		now := clock()
		b.states.flush(t, now)
		t.ended = true
		b.sink.ThreadExit(t.at(now), killed)
	}
}

func (b *Backend) gone(t *thread, stop *tracee.Stop) {
	b.endThread(t, true)
	if stop.Last {
		b.endProcess(t.process(), stop.Status)
	}
}

func (b *Backend) endProcess(p *process, status unix.WaitStatus) {
	if !p.dropped {
		b.sink.ProcessExit(backend.At{Time: clock(), PID: p.PID, TID: p.PID}, status)
	}
	b.dropProcess(p)
}

func (b *Backend) dropProcess(p *process) {
	if p.dropped {
		return
	}
	p.dropped = true
	b.roster.Remove(p.PID)
	if b.killed != nil && b.roster.Empty() {
		close(b.killed)
	}
	if p.PID == b.root {
		b.finish()
	}
}
