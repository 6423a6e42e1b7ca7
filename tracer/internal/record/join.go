package record

import (
	"fmt"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/inspect"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Join implements backend.Sink. Probes are placed before the state is read, so
// that a registration made in between is seen twice rather than never.
func (r *Recorder) Join(at, parent backend.At) {
	defer r.contain(at)
	found := parent.PID == 0 && r.processes[at.PID] == nil
	if ppid := tracee.Parent(at.PID); found && r.processes[ppid] != nil {
		parent.PID = ppid
	}
	at.TID = at.PID
	p := r.exec(at, parent, at.PID)
	if rDebug := p.inspect(p.memory()).RDebug(); rDebug != 0 {
		// A process that is still starting has no list yet. The loader's probe will bring it.
		if list, err := inspect.Loader(p.memory(), p.space.Arch, rDebug, inspect.Listing{}); err == nil {
			p.update(at, list.Libraries, nil)
		}
	}
	p.recoverState(at)
	if found {
		p.lateGap(at, "it was already running")
	} else {
		p.lateGap(at, "eBPF could not hold it at its start; --backend ptrace follows every child exactly")
	}
}

func (p *process) lateGap(at backend.At, why string) {
	text := fmt.Sprintf("the past of process %d was not seen, only the threads, keys and handlers that it still had: %s", p.pid, why)
	p.Gap(backend.At{Time: backend.Now(), PID: p.pid}, trace.GapLate, at.Time, 0, text)
}

// recoverState reads from libc's own tables what the probes would have seen being made.
func (p *process) recoverState(at backend.At) {
	live := p.inspect(p.memory())
	p.recoverThreads(at, live)
	p.recoverSignalFiles(at)
	where := p.at(at)
	for _, key := range live.Keys() {
		p.addKey(at, &trace.KeyCreate{At: where, Key: key.Key, Destructor: p.space.Function(key.Destructor), Recovered: true})
	}
	for _, h := range live.Handlers() {
		p.register(at, nil, trace.ExitHandler, h, nil)
	}
	for _, tid := range sortedKeys(p.threads) {
		if t := p.threads[tid]; t.tp != 0 {
			for _, h := range live.TLSDestructors(t.tp) {
				p.register(backend.At{Time: at.Time, PID: p.pid, TID: tid}, t, trace.TLSDestructor, h, nil)
			}
		}
	}
}

func (p *process) recoverThreads(at backend.At, live *inspect.Process) {
	known := map[int]inspect.Thread{}
	outer := p.outerTIDs()
	for _, t := range live.Threads() {
		if outer != nil {
			t.TID = outer[t.TID]
		}
		known[t.TID] = t
	}
	tids := tracee.Tasks(p.pid)
	for _, tid := range tids {
		here, found := backend.At{Time: at.Time, PID: p.pid, TID: tid}, known[tid]
		state, alive := p.taskState(tid)
		if !alive {
			// The end of a whole process is the back end's to report, after its last events.
			if tid == p.pid && len(tids) > 1 {
				p.ThreadExit(here, false)
			}
			continue
		}
		if p.threads[tid] == nil {
			event := &trace.ThreadCreate{
				At: p.at(backend.At{Time: at.Time, PID: p.pid}), Child: tid, Handle: found.Handle,
				Routine: p.space.Function(found.Routine), Detached: found.Detached, Recovered: true,
			}
			p.startThread(event)
		}
		p.identify(p.threads[tid], found.TP)
		p.ThreadName(here, p.threadName(tid))
		p.State(here, state, 0)
	}
}
