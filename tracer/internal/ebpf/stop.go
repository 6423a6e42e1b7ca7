package ebpf

import (
	"cmp"
	"fmt"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
)

// stopped serves a stop of a thread. The ring has normally told of its cause
// already, and much of what is left to do here is for when that event was lost.
func (b *Backend) stopped(stop *tracee.Stop) {
	held := stop.Thread
	pid := held.Process.PID
	if stop.Kind == tracee.Clone || stop.Kind == tracee.Gone && held.TID != pid {
		return
	}
	if b.root == 0 && stop.Kind == tracee.Exec {
		b.begin(pid)
	}
	b.drain()
	p := b.processes[pid]
	if p == nil {
		return
	}
	t := cmp.Or(p.threads[held.TID], &thread{})
	held.Slept, t.slept = max(held.Slept, t.slept), 0
	at := backend.At{Time: backend.Now(), PID: pid, TID: held.TID}
	switch stop.Kind {
	case tracee.Exec:
		if !p.execShown {
			b.exec(p, at, stop.Caller)
		}
		p.execShown = false
	case tracee.Fork:
		if child := stop.Child.TID; b.processes[child] == nil && stop.Child.Regs() != nil {
			b.fork(p, b.addProcess(child), at, stop.Shared, true)
		}
		b.adoptAll(p)
	case tracee.Signal:
		b.signalled(p, t, held)
	case tracee.Untraced:
		b.release(p)
	case tracee.Exiting:
		if held.TID == pid {
			b.adoptAll(b.processes[p.parent])
			b.leaderExiting(p, stop)
		}
	case tracee.Gone:
		p.status, p.latest = new(stop.Status), max(p.latest, at.Time)
		b.end(p)
	}
	if len(b.releasing)+len(b.waiting) > 0 && stop.Kind != tracee.Fork && stop.Kind != tracee.Gone {
		b.catchUp()
	}
}

func (b *Backend) signalled(p *process, t *thread, held *tracee.Thread) {
	switch {
	case held.Signal() == t.signal:
		// It would be ignored anyway, unless another thread has just installed a handler.
		held.Suppress()
		t.signal = 0
	case faultsForEver(held), p.sanitizer && b.kernel.lost() > 0: // The hit of a hook may be among the lost.
		b.release(p)
	case len(p.threads) > 1 && held.Ignores():
		b.adoptAll(p)
	}
}

// faultsForEver reports whether a fault that would end the process untraced does
// not: the kernel never lets one kill the ptraced first process of a pid namespace.
func faultsForEver(held *tracee.Thread) bool {
	if held.Siginfo().Code <= 0 || !held.Fatal() {
		return false
	}
	status, err := tracee.ReadStatus(held.TID)
	return err == nil && status.Init
}

// begin starts to follow the launched command, at its exec.
func (b *Backend) begin(pid int) {
	b.root = pid
	at := backend.At{Time: backend.Now(), PID: pid, TID: pid}
	p := b.addProcess(pid)
	p.threads[pid].begin(at.Time)
	err := b.kernel.follow(p.pidfd)
	p.execShown = true
	b.exec(p, at, pid)
	b.sink.State(at, trace.Stopped, 0)
	if err != nil {
		b.sink.Gap(at, trace.GapProbe, at.Time, 0, fmt.Sprintf("process %d cannot be traced: %v", pid, err))
	}
}

// leaderExiting uses the last moment at which the process is sure to have its memory.
func (b *Backend) leaderExiting(p *process, stop *tracee.Stop) {
	leader := stop.Thread
	switch {
	case !leader.Killed():
		p.leaderless = true
		b.reanchor(p, p.pid, true, 0)
	case p.death != nil || leader.EndsProcess():
		b.captureHeld(p, stop)
	default:
		// Another thread's exec is waiting for the leader to go.
	}
}
