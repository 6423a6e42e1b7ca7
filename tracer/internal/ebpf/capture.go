package ebpf

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/ortrace/ortrace/bpf"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// deathLimit is how long a leader is held for threads that have stopped dying, as in an uninterruptible sleep.
const deathLimit = 5 * time.Second

// death gathers the threads of a process as each passes through the kernel on its way out.
type death struct {
	// time is that of the first thread's death, or of any later event but a death.
	time    int64
	status  unix.WaitStatus
	victims map[int]*victim
	// causes lists the victims that were not simply killed, in order.
	causes []*victim
	// exits are held back until the capture is shown.
	exits []backend.At
	shown bool
}

type victim struct {
	backend.Thread
	// signal is the one that the thread took, or 0 if it called exit_group.
	signal unix.Signal
	code   int
	fault  uint64
	cut    bool
}

func (p *process) dying(now int64, status unix.WaitStatus) *death {
	if p.death == nil {
		p.death = &death{time: max(now, p.latest), victims: map[int]*victim{}}
	}
	p.death.status = status
	return p.death
}

func (d *death) add(v *victim) {
	d.victims[v.TID] = v
	if v.signal != unix.SIGKILL {
		d.causes = append(d.causes, v)
	}
}

func (b *Backend) onDeath(p *process, raw *bpf.RawDeath) {
	h := &raw.Header
	at := p.moment(h)
	d, t := p.dying(at.Time, unix.WaitStatus(raw.Status)), p.threads[at.TID]
	if d.shown {
		return
	}
	v := &victim{
		Thread: backend.Thread{TID: at.TID, TP: raw.Tp, Stack: &stack{}, Syscall: -1},
		signal: unix.Signal(h.Arg), code: int(raw.Code), fault: raw.Fault, cut: has(h, bpf.RawFlagCUT),
	}
	switch {
	case v.signal == 0 && t.exiting != nil:
		v.Thread, v.cut = *t.exiting, false
	case has(h, bpf.RawFlagSTACKED):
		v.Regs, v.Stack, v.Syscall = t.regs.dwarf(has(h, bpf.RawFlagCOMPAT)), new(t.stack), t.regs.syscall()
		t.stack = stack{}
	}
	p.addWaker(&v.Thread)
	d.add(v)
}

func (p *process) addWaker(seen *backend.Thread) {
	if t := p.threads[seen.TID]; t != nil {
		seen.Waker, seen.Woken = t.waker, t.woken
	}
}

// captureHeld shows a death while the leader's exit stop keeps the memory in place.
func (b *Backend) captureHeld(p *process, stop *tracee.Stop) {
	d := p.dying(backend.Now(), stop.Status)
	if regs := stop.Thread.Regs(); regs != nil && d.victims[p.pid] == nil {
		v := &victim{Thread: backend.Thread{TID: p.pid, TP: regs.TP(), Regs: regs.DWARF(), Stack: &stack{}, Syscall: regs.Syscall()}}
		if !stop.Thread.EndsProcess() {
			v.signal = unix.SIGKILL
		}
		p.addWaker(&v.Thread)
		d.add(v)
	}
	// A thread that ortrace stopped in order to read it would wait for the loop, so this looks at deaths and not at exits.
	pending := func() (n int) {
		for tid := range p.threads {
			if d.victims[tid] == nil {
				n++
			}
		}
		return n
	}
	for left, limit := pending(), time.Now().Add(deathLimit); left > 0 && time.Now().Before(limit); {
		status, err := tracee.ReadStatus(p.pid)
		b.drain()
		if err != nil || status.Threads == 1 {
			break
		}
		if now := pending(); now < left {
			left, limit = now, time.Now().Add(deathLimit)
		} else {
			time.Sleep(200 * time.Microsecond)
		}
	}
	b.finishDeath(p, p.memory())
}

// finishDeath shows the capture of a process that has died, and then the exits of its threads.
func (b *Backend) finishDeath(p *process, memory io.ReaderAt) {
	d := p.death
	if d == nil || d.shown {
		return
	}
	d.shown = true
	if p.status != nil {
		d.status = *p.status
	}
	capture := &backend.Capture{At: backend.At{Time: d.time, PID: p.pid}, Reason: trace.CaptureExit, Memory: memory}
	if d.status.Signaled() {
		capture.Reason, capture.Signal = trace.CaptureSignal, int(d.status.Signal())
	}
	if i := slices.IndexFunc(d.causes, func(v *victim) bool { return int(v.signal) == capture.Signal }); i >= 0 {
		cause := d.causes[i]
		capture.TID = cause.TID
		if capture.Signal != 0 {
			capture.Code, capture.Fault = cause.code, cause.fault
		}
	}
	for _, tid := range slices.Sorted(maps.Keys(d.victims)) {
		v := d.victims[tid]
		v.Stack.(*stack).rest = memory
		capture.Threads = append(capture.Threads, v.Thread)
		if v.cut && memory == nil {
			b.losses.cut(d.time)
		}
	}
	if memory == nil && capture.Reason == trace.CaptureSignal {
		b.sink.Gap(backend.At{Time: d.time, PID: p.pid}, trace.GapDetail, d.time, 0, fmt.Sprintf(
			"process %d could not be held as it died, so its abort message, locks and bindings were not read; --backend ptrace reads them", p.pid))
	}
	b.sink.Capture(capture)
	for _, at := range d.exits {
		at.Time = max(at.Time, d.time)
		b.sink.ThreadExit(at, true)
	}
	d.victims, d.causes, d.exits = nil, nil, nil
}

// captureLive stops every thread of a process with ptrace, until control returns to the loop.
// It returns the process that it seized, or nil.
func (b *Backend) captureLive(p *process, reason trace.CaptureReason) *tracee.Process {
	if b.processes[p.pid] != p || p.death != nil {
		return nil
	}
	// The capture is about what the threads were doing, not about their being woken to stop.
	p.frozen = backend.Now()
	defer func() { p.frozen = 0 }()
	b.adoptAll(p) // Then the calls that this interrupts can be seen to their end.
	seized, err := b.loop.Seize(p.pid)
	if err != nil {
		if now := backend.Now(); !p.ended() {
			b.sink.Gap(backend.At{Time: now, PID: p.pid}, trace.GapDetail, now, 0, fmt.Sprintf("no stacks of process %d: %v", p.pid, err))
		}
		return nil
	}
	threads := seized.Read()
	b.drain()
	if b.processes[p.pid] == p && p.death == nil {
		// A thread that has exited since, or is about to, must not come back to life in the Sink.
		threads = slices.DeleteFunc(threads, func(t backend.Thread) bool { return p.threads[t.TID] == nil })
		for i := range threads {
			p.addWaker(&threads[i])
		}
		at := backend.At{Time: backend.Now(), PID: p.pid}
		b.sink.Capture(&backend.Capture{At: at, Reason: reason, Threads: threads, Memory: seized.Memory()})
		for _, stopped := range threads {
			at.TID, p.latest = stopped.TID, at.Time
			p.threads[at.TID].begin(at.Time)
			b.sink.State(at, trace.Stopped, 0)
		}
	}
	return seized
}
