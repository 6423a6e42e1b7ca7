package ebpf

import (
	"fmt"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
)

// stopped serves a stop of a leader. The ring has normally told of its cause
// already, and what is left to do here is for when that event was lost.
func (b *Backend) stopped(stop *tracee.Stop) {
	leader := stop.Thread
	pid := leader.Process.PID
	if b.root == 0 && stop.Kind == tracee.Exec {
		b.begin(pid)
	}
	b.drain()
	p := b.processes[pid]
	if p == nil {
		return
	}
	if t := p.threads[leader.TID]; t != nil {
		leader.Slept, t.slept = max(leader.Slept, t.slept), 0
	}
	at := backend.At{Time: backend.Now(), PID: pid, TID: pid}
	switch stop.Kind {
	case tracee.Exec:
		if !p.execShown {
			b.exec(p, at)
		}
		p.execShown = false
	case tracee.Fork:
		if child := stop.Child.TID; b.processes[child] == nil && stop.Child.Regs() != nil {
			b.fork(p, b.addProcess(child), at, stop.Shared, true)
		}
	case tracee.Signal:
		// It would be ignored anyway, unless another thread has just installed a handler.
		if leader.Signal() == p.signal {
			leader.Suppress()
			p.signal = 0
		} else if faultsForEver(leader) {
			p.held = false
			leader.Process.Release(nil)
		}
	case tracee.Exiting:
		b.leaderExiting(p, stop)
	case tracee.Gone:
		if leader.TID == pid {
			p.status, p.latest = new(stop.Status), max(p.latest, at.Time)
			b.end(p)
		}
	}
	if len(b.releasing) > 0 && stop.Kind != tracee.Fork && stop.Kind != tracee.Gone {
		b.catchUp()
	}
}

// faultsForEver reports whether a fault that would end the process untraced does
// not: the kernel never lets one kill the ptraced first process of a pid namespace.
func faultsForEver(leader *tracee.Thread) bool {
	if leader.Siginfo().Code <= 0 || !leader.Fatal() {
		return false
	}
	status, err := tracee.ReadStatus(leader.TID)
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
	b.exec(p, at)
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
