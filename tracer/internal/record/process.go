package record

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// process is what the recorder remembers of a process since its last exec.
type process struct {
	*Recorder
	procfs
	space *addrspace.Space
	// root is the path through which the process's files are read.
	root   string
	loader *addrspace.Image
	hosted *hosted
	// listed is the loader's list as the recorder last read it.
	listed []backend.Library
	// closed is the handle of the latest dlclose.
	closed uint64
	// unloading is when the thread unloader began to unmap libraries, or 0.
	unloading int64
	unloader  int

	threads map[int]*thread
	handles map[uint64]int
	keys    map[int]*trace.KeyCreate
	// registered and finished are the exit handlers, and the handlers and ELF destructors that have run.
	registered []*trace.Register
	finished   []*trace.Call
	pending    int
	objects    map[objectID]int

	// direct holds the kinds of call that libc's call sites do not show, and probed the functions probed instead.
	direct map[probe.Kind]bool
	probed map[directSite]bool
	// keyReturns reports that the probes spared on the returns of key destructors have been placed after all.
	keyReturns bool
	// unreadKeys reports that the trace has a gap for the values left in keys.
	unreadKeys bool
	// examined holds the key destructors whose code has been read.
	examined map[*trace.Location]bool

	// watched holds the functions that have or had probes of their own, by address.
	watched   map[uint64]watch
	shutdowns []*trace.Shutdown
	// signalFiles holds the descriptors from which a stop signal can be read.
	signalFiles map[int32]bool
	signalled   bool

	cells     [backend.MaxCells]watchedCell
	noticed   []*change
	sanitizer sanitizerText

	// parent is the process that made this one, or 0.
	parent   int
	sampling sampling
}

func (r *Recorder) newProcess(pid int) *process {
	p := &process{
		Recorder: r,
		procfs:   procfs{pid: pid},
		space:    addrspace.New(arch.Host(), r.later),
		threads:  map[int]*thread{},
		handles:  map[uint64]int{},
		keys:     map[int]*trace.KeyCreate{},
		objects:  map[objectID]int{},
		direct:   map[probe.Kind]bool{},
		probed:   map[directSite]bool{},
		examined: map[*trace.Location]bool{},

		watched:     map[uint64]watch{},
		signalFiles: map[int32]bool{},
	}
	p.addThread(pid)
	r.processes[pid] = p
	if r.sampler.always > 0 {
		p.wake(backend.Now())
	}
	return p
}

// announce reports a new process and its main thread.
func (r *Recorder) announce(at, parent backend.At, forked bool) {
	if r.root == 0 {
		r.root = at.PID
	}
	r.Counts.Processes.Add(1)
	r.Counts.Threads.Add(1)
	r.emit(&trace.ProcessStart{At: r.at(at), Parent: parent.PID, ParentThread: parent.TID, Forked: forked})
}

// Exec implements backend.Sink.
func (r *Recorder) Exec(at backend.At, caller int) {
	defer r.contain(at)
	r.exec(at, backend.At{}, caller)
}

func (r *Recorder) exec(at, parent backend.At, caller int) *process {
	at.TID = at.PID
	if old := r.processes[at.PID]; old != nil {
		old.forget()
		parent.PID = old.parent
	} else {
		r.announce(at, parent, false)
	}
	p := r.newProcess(at.PID)
	p.procfs, p.parent = newProcfs(at.PID), parent.PID
	p.root = r.rootOf(cmp.Or(p.heir, at.PID))
	path := linkTarget(p.path("exe"))
	binary, err := r.binaries.OpenAs(p.root, path, p.path("exe"))
	if err == nil && binary.Arch() != nil {
		p.space.Arch = binary.Arch()
	}
	r.emit(&trace.Exec{At: r.at(at), Path: path, Command: p.command(), Arch: p.space.Arch.Name, Caller: caller})
	r.ThreadName(at, p.threadName(at.PID))
	if err == nil {
		err = p.loadProgram(at, path, binary)
	}
	if err != nil {
		r.Gap(at, trace.GapProbe, at.Time, 0, fmt.Sprintf("only the threads of process %d are traced: %v", at.PID, err))
	}
	return p
}

// Fork implements backend.Sink.
func (r *Recorder) Fork(at backend.At, child int) {
	start := backend.At{Time: at.Time, PID: child, TID: child}
	parent, forker := r.thread(at)
	if parent == nil {
		r.Join(start, at)
		return
	}
	r.announce(start, at, true)
	p := r.newProcess(child)
	p.space, p.root, p.loader, p.keyReturns = parent.space.Fork(), parent.root, parent.loader, parent.keyReturns
	// Clipping makes the first append on either side a copy.
	p.registered, p.finished, p.pending = slices.Clip(parent.registered), slices.Clip(parent.finished), parent.pending
	p.hosted, p.parent = parent.hosted, at.PID
	maps.Copy(p.handles, parent.handles)
	maps.Copy(p.keys, parent.keys)
	maps.Copy(p.objects, parent.objects)
	maps.Copy(p.direct, parent.direct)
	maps.Copy(p.probed, parent.probed)
	maps.Copy(p.watched, parent.watched)
	maps.Copy(p.signalFiles, parent.signalFiles)
	p.cells, p.noticed = parent.cells, slices.Clone(parent.noticed)
	main := p.threads[child]
	main.name, main.locals = forker.name, maps.Clone(forker.locals)
	// The child's trace starts inside no call, though it may return from its parent's.
	main.running = make([]call, len(forker.running))
	for i, c := range forker.running {
		main.running[i].kind = c.kind
	}
	p.identify(main, forker.tp)
}

// ProcessExit implements backend.Sink.
func (r *Recorder) ProcessExit(at backend.At, status unix.WaitStatus) {
	outcome := trace.Outcome{Kind: trace.OutcomeExit, Code: status.ExitStatus()}
	switch {
	case status.Signaled() && r.timedOut.Load():
		outcome = trace.Outcome{Kind: trace.OutcomeTimeout}
	case status.Signaled():
		outcome = trace.Outcome{Kind: trace.OutcomeSignal, Signal: int(status.Signal())}
	}
	r.endProcess(at, outcome)
}

func (r *Recorder) endProcess(at backend.At, outcome trace.Outcome) {
	p := r.processes[at.PID]
	if p == nil {
		return
	}
	p.forget()
	delete(r.processes, at.PID)
	if at.PID == r.root && r.outcome.Kind == trace.OutcomeUnknown {
		r.outcome = outcome
	}
	r.emit(&trace.ProcessExit{At: r.at(at), Outcome: outcome})
	r.releaseIfDue()
}

func (p *process) forget() {
	p.Counts.LiveThreads.Add(-int64(len(p.threads)))
	p.closeMemory()
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
