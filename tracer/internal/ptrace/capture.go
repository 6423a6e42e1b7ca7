package ptrace

import (
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// fault is a signal that the processor raised.
type fault struct {
	signal unix.Signal
	code   int
	addr   uint64
	time   int64
}

// crashReport is how long a handler may take to write a report, with the signal unblocked, before it aborts.
const crashReport = 2 * time.Second

func isFault(s unix.Signal) bool { return s != 0 && tracee.Bit(s)&(trapKin|trapBit) != 0 }

func (b *Backend) captureSignal(t *thread, info tracee.Siginfo, now int64) {
	signal, f := t.Signal(), t.fault
	c := backend.Capture{At: backend.At{TID: t.TID}, Reason: trace.CaptureSignal, Signal: int(signal), Code: int(info.Code)}
	// Runtimes handle faults as a matter of course, so an old one explains nothing.
	mayFollowFault := f.signal != 0 && (isFault(signal) || signal == unix.SIGABRT)
	inItsHandler := func() bool { return t.Mask()&tracee.Bit(f.signal) != 0 }
	recent := now-f.time < int64(crashReport)
	if mayFollowFault && (signal == f.signal || recent || inItsHandler()) {
		c.Code, c.Fault = f.code, f.addr
	}
	t.process().died = true
	b.capture(t.process(), c)
}

// captureEnd is for a process that is ending with no warning, and whose threads all reach their last stop.
func (b *Backend) captureEnd(p *process, status unix.WaitStatus) {
	if status.Signaled() {
		p.died = true
		b.capture(p, backend.Capture{Reason: trace.CaptureSignal, Signal: int(status.Signal())})
		return
	}
	p.Freeze()
	for _, t := range p.Threads() {
		if t.EndsProcess() {
			p.exited = true
			b.capture(p, backend.Capture{At: backend.At{TID: t.TID}, Reason: trace.CaptureExit})
			return
		}
	}
	p.replaced = true
}

func (b *Backend) capture(p *process, c backend.Capture) {
	c.PID, c.Time = p.PID, clock()
	b.states.drain(c.Time)
	c.Threads = p.Read()
	if len(c.Threads) == 0 {
		return
	}
	b.pages.reset(p.Memory())
	if p.Memory().Err() == nil {
		c.Memory = &b.pages
	}
	for i := range c.Threads {
		seen := &c.Threads[i]
		seen.Stack = &b.pages
		t, ok := b.loop.Thread(seen.TID).Data.(*thread)
		if !ok {
			continue
		}
		b.reportWrites(t, c.Time)
		b.states.hold(t, c.Time)
		b.states.name(t, c.Time)
		if regs := t.Regs(); regs != nil {
			seen.Regs.Set(regs.Arch().PC, p.code.truePC(t))
		}
	}
	b.sink.Capture(&c)
}

// truePC returns where a stopped thread would be if there were no breakpoints.
func (c *code) truePC(t *thread) uint64 {
	pc := t.Regs().PC()
	trapped := func() bool { return t.Signal() == unix.SIGTRAP && t.Unreported() || t.TrapPending() }
	if s := c.sites[pc-trapAdvance]; s != nil && (s.length > trapAdvance || trapped()) {
		return s.addr
	}
	pc, _, _ = c.original(pc)
	return pc
}

// Snapshot hands a running process to Sink.Join, in which Place must not be
// used, and then to Sink.Capture. It sets no breakpoint, and leaves the process
// running, or stopped if it was.
func Snapshot(pid int, sink backend.Sink) (err error) {
	if err := tracee.Check(pid); err != nil {
		return err
	}
	loop := tracee.New(tracee.Config{Mode: tracee.EveryThread, Stop: func(*tracee.Stop) {}})
	defer loop.Close(nil)
	// Once the process is seized, /proc shows every thread as stopped.
	states := sampleAll(pid)
	loop.Do(func() {
		var p *tracee.Process
		if p, err = loop.Seize(pid); err != nil {
			return
		}
		sink.Join(backend.At{Time: clock(), PID: pid, TID: pid}, backend.At{})
		memory := new(pages)
		memory.reset(p.Memory())
		c := backend.Capture{At: backend.At{Time: clock(), PID: pid}, Reason: trace.CaptureRequest, Threads: p.Read(), Memory: memory}
		for i, t := range c.Threads {
			c.Threads[i].Stack = memory
			if state, ok := states[t.TID]; ok {
				sink.State(backend.At{Time: c.Time, PID: pid, TID: t.TID}, state, 0)
			}
		}
		sink.Capture(&c)
	})
	return err
}
