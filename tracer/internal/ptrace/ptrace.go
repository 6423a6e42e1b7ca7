// Package ptrace is the back end that needs no privileges. It is internal to
// ortrace and may change in any release.
//
// Every thread is traced, and a probe is an int3 that stays in place for as long
// as the trace lasts, so that no thread can slip past it. The instruction that it
// covers is emulated, or run from a copy.
package ptrace

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
)

// killLimit bounds the wait for a killed process, which may be stuck in a driver.
const killLimit = 30 * time.Second

// Backend implements backend.Backend. Its state belongs to the thread of its loop.
type Backend struct {
	loop *tracee.Loop
	sink backend.Sink

	root     int
	attached bool
	done     chan struct{}
	finish   func()
	roster   *backend.Roster
	// killed is closed when Kill has ended the last process.
	killed chan struct{}

	// passedFor is in whose name ortrace last sent a signal.
	passedFor backend.Sender

	// cellSink is set once a cell is watched.
	cellSink backend.CellSink
	// samples is set from the first round of sampling.
	samples backend.SampleSink

	states states
	// edits counts the changes made to the code of any process.
	edits int
	noted map[string]bool

	// hit and pages are reused, as the Sink may not keep them.
	hit   backend.Hit
	pages pages
}

var _ backend.Backend = (*Backend)(nil)

// process is the Data of a tracee.Process, since its last exec.
type process struct {
	*tracee.Process
	code *code
	trap trapAction
	// mends counts the times that its handler for SIGTRAP was put back.
	mends int
	// cells are the addresses that its threads are to watch.
	cells cells
	// exited and died report the captures that were made.
	exited, died bool
	// replaced reports that an exec is ending the other threads.
	replaced bool
	// joined marks the program that an attach found.
	joined bool
	// sanitizer marks a program that may trace itself to look for leaks.
	sanitizer bool
	// released reports that it was let go for its own good.
	released    bool
	shadowStack *bool
	dropped     bool
}

// thread is the Data of a tracee.Thread.
type thread struct {
	*tracee.Thread
	slots [probe.MaxSlots + 1]uint64
	// edits and mends are the counts of the Backend and of the process when the thread last went on.
	edits, mends int
	// replays are the breakpoints that the thread will run into for a second time.
	replays []replay
	// mask is the latest signal mask that is known to have included SIGTRAP, or 0.
	mask  uint64
	fault fault
	// cells are the addresses in its debug registers.
	cells cells
	// asked is when it was interrupted for a sample, until its next stop.
	asked int64
	ended bool
	schedule
}

func (t *thread) process() *process { return t.Process.Data.(*process) }

func (t *thread) at(now int64) backend.At {
	return backend.At{Time: now, PID: t.Process.PID, TID: t.TID}
}

// New returns a back end that traces nothing yet.
func New() *Backend {
	b := &Backend{done: make(chan struct{}), noted: map[string]bool{}, roster: backend.NewRoster()}
	b.finish = sync.OnceFunc(func() { close(b.done) })
	return b
}

func (b *Backend) start(sink backend.Sink) {
	b.sink = sink
	b.loop = tracee.New(tracee.Config{Mode: tracee.EveryThread, Stop: b.stopped, Resume: b.resumed})
	b.states.init(b.loop, sink)
}

// Launch implements backend.Backend.
func (b *Backend) Launch(cmd *backend.Command, sink backend.Sink) (int, error) {
	b.start(sink)
	pid, err := b.loop.Launch(cmd)
	if err != nil {
		b.loop.Close(nil)
	}
	return pid, err
}

// Attach implements backend.Backend.
func (b *Backend) Attach(pid int, sink backend.Sink) error {
	if err := tracee.Check(pid); err != nil {
		return err
	}
	if b.loop == nil {
		b.start(sink)
	}
	var err error
	b.loop.Do(func() {
		var held *tracee.Process
		if held, err = b.loop.Seize(pid); err == nil {
			b.join(held)
		}
	})
	return err
}

func (b *Backend) join(held *tracee.Process) {
	b.root, b.attached = cmp.Or(b.root, held.PID), true
	now := clock()
	p := b.addProcess(held, newCode())
	for _, h := range held.Threads() {
		b.addThread(h, now, trace.Stopped).noteMask()
	}
	p.joined = true
	p.learnTrap()
	b.sink.Join(backend.At{Time: now, PID: held.PID, TID: held.PID}, backend.At{})
	b.states.follow(held)
}

func (b *Backend) addProcess(held *tracee.Process, code *code) *process {
	b.roster.Add(held.PID)
	p := &process{Process: held, code: code}
	held.Data = p
	return p
}

func (b *Backend) addThread(held *tracee.Thread, now int64, state trace.State) *thread {
	t := &thread{Thread: held, edits: b.edits, schedule: schedule{state: state, since: now}}
	held.Data = t
	return t
}

// process returns a process that the Sink knows, or nil.
func (b *Backend) process(pid int) (p *process) {
	if held := b.loop.Process(pid); held != nil {
		p, _ = held.Data.(*process)
	}
	return p
}

// processes returns the processes that the Sink knows.
func (b *Backend) processes() (known []*process) {
	for _, held := range b.loop.Processes() {
		if p, ok := held.Data.(*process); ok {
			known = append(known, p)
		}
	}
	return known
}

func (b *Backend) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !b.noted[text] {
		b.noted[text] = true
		b.sink.Note(text, false)
	}
}

// Done implements backend.Backend.
func (b *Backend) Done() <-chan struct{} { return b.done }

// Roster implements backend.Backend.
func (b *Backend) Roster() *backend.Roster { return b.roster }

// Capture implements backend.Backend.
func (b *Backend) Capture(reason trace.CaptureReason) {
	b.loop.Do(func() { b.captureAll(reason) })
}

func (b *Backend) captureAll(reason trace.CaptureReason) {
	for _, p := range b.processes() {
		b.capture(p, backend.Capture{Reason: reason})
	}
}

// Kill implements backend.Backend.
func (b *Backend) Kill(reason trace.CaptureReason) {
	var killed chan struct{}
	b.loop.Do(func() {
		b.captureAll(reason)
		if !b.roster.Empty() && b.killed == nil {
			b.killed = make(chan struct{})
		}
		killed = b.killed
		for _, p := range b.processes() {
			p.Kill()
		}
	})
	if killed != nil {
		select {
		case <-killed:
		case <-time.After(killLimit):
		}
	}
}

// Detach implements backend.Backend.
func (b *Backend) Detach() (err error) {
	if b.loop == nil {
		return nil
	}
	b.loop.Close(func() {
		for _, p := range b.processes() {
			if failed := b.restore(p); failed != nil {
				err = failed
			}
		}
	})
	return err
}

// restore leaves no trace of the trace in a process whose threads are at rest.
func (b *Backend) restore(p *process) error {
	now := clock()
	for _, h := range p.Threads() {
		if t, ok := h.Data.(*thread); ok {
			p.code.leaveCopy(t)
			b.updateCells(t, cells{})
			b.states.flush(t, now)
		}
	}
	err := p.code.disarm(p.Memory())
	if !p.Memory().Shared() {
		p.code.eraseCopies(p.Memory())
	}
	for _, h := range p.Threads() {
		if _, ok := p.mendTrap(h); ok {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("cannot remove a breakpoint from process %d: %w", p.PID, err)
	}
	return nil
}

// Close implements backend.Backend.
func (b *Backend) Close() error {
	err := b.Detach()
	b.states.close()
	return err
}
