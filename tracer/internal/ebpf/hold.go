package ebpf

// Tracing every thread with ptrace would slow their starts and ends. So only a process's first threads are
// ptraced from their start. Another is adopted when there is a reason: it waits in a probe, as before it
// makes a child, or its process may get an ignored signal, which could wake it from a call that has to be finished.

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ortrace/ortrace/bpf"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
)

// waitLimit returns how long a thread waits in a probe for an answer. Before Linux 6.12 it keeps
// ortrace from placing the same uprobe in another process meanwhile, and so may be waiting in vain.
func waitLimit() time.Duration {
	if isBefore(release(), 6, 12) {
		return 100 * time.Millisecond
	}
	return 2 * time.Second
}

// adopt returns a thread of a held process, which is ptraced from now on, or nil.
func (b *Backend) adopt(p *process, tid int) *tracee.Thread {
	if held := b.loop.Process(p.pid); held != nil && p.held && p.death == nil {
		return held.Adopt(tid)
	}
	return nil
}

func (b *Backend) adoptAll(p *process) {
	if p == nil {
		return
	}
	for tid := range p.threads {
		b.adopt(p, tid)
	}
}

// catch turns a thread's wait in a probe into a stop, and reports whether it stays put until the next answer.
func (b *Backend) catch(p *process, h *bpf.RawHeader) bool {
	if t := b.adopt(p, int(h.Tid)); t != nil && !t.Stopped() {
		_ = t.Interrupt() // A thread that was killed goes nowhere.
	}
	return backend.Now()-int64(h.Time) < int64(b.kernel.control.Patience)
}

// answer ends the waits of the threads whose hits have been served.
func (b *Backend) answer() {
	answers := &b.kernel.control.Answers
	for _, h := range b.waiting {
		slot := &answers[int(h.Tid)%len(answers)]
		atomic.StoreUint64(slot, max(*slot, h.Time))
	}
	b.waiting = b.waiting[:0]
}

// wants reports whether a probe is to be placed. A sanitizer's mark comes before libc's hooks.
func (b *Backend) wants(p *process, pr *probe.Probe) bool {
	if !pr.Kind.IsHook() {
		return !p.debugged
	}
	p.sanitizer = p.sanitizer || pr.Kind == probe.HookSanitizer
	return b.launched && !p.debugged && pr.Kind != probe.HookSanitizer && (pr.Kind != probe.HookExit || p.sanitizer)
}

// hooked serves a hook. For HookSpawn it is enough that the thread has been adopted.
func (b *Backend) hooked(p *process, hit *backend.Hit) {
	switch hit.Probe.Kind {
	case probe.HookExit, probe.HookLeakCheck:
		// LeakSanitizer ptraces its own process, and fails if another tracer is there.
		if t := b.adopt(p, hit.TID); t != nil {
			t.WatchClones()
		} else {
			b.releasing = append(b.releasing, p)
		}
	case probe.HookPtrace:
		if wanted := b.processes[tracee.Wanted(hit.TID, hit.Values[0], hit.Values[1])]; wanted != nil {
			b.yield(wanted, hit.Time)
		}
	}
}

// yield leaves a process to a debugger, whose breakpoints would clash with the uprobes.
func (b *Backend) yield(p *process, now int64) {
	if p.debugged {
		return
	}
	p.debugged = true
	kept := len(b.retired)
	b.unlink(p, every)
	_ = closeAll(b.retired[kept:]) // The descriptors are gone whatever close says.
	b.retired, b.releasing = b.retired[:kept], append(b.releasing, p)
	b.sink.Gap(backend.At{Time: now, PID: p.pid}, trace.GapProbe, now, 0,
		fmt.Sprintf("process %d was let go %s", p.pid, backend.ForDebugger))
}

// release stops ptracing a process, which is still followed.
func (b *Backend) release(p *process) {
	if held := b.loop.Process(p.pid); held != nil && p.held {
		p.held = false
		held.Release(nil)
	}
}
