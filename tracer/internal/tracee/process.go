package tracee

import (
	"maps"
	"slices"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"golang.org/x/sys/unix"
)

// Process is a traced process.
type Process struct {
	PID int
	// Data belongs to the loop's user.
	Data any

	loop    *Loop
	threads map[int]*Thread
	memory  *Memory
	// starts and ends count its traced threads since its last exec.
	starts, ends int
	// disturbed is set once it may get signals that it ignores: it has had one, or a child.
	disturbed bool
	// syscallAt is the address of a system-call instruction, once one was needed.
	syscallAt uint64
}

func (l *Loop) addProcess(pid int) *Process {
	p := &Process{PID: pid, loop: l, threads: map[int]*Thread{}}
	l.processes[pid] = p
	return p
}

func (p *Process) addThread(tid int) *Thread {
	t := &Thread{TID: tid, Process: p}
	p.threads[tid], p.loop.threads[tid] = t, t
	return t
}

func (p *Process) remove() {
	for _, t := range p.threads {
		t.remove()
	}
	p.closeMemory()
	delete(p.loop.processes, p.PID)
}

// ended reports that the leader's end, which comes last, was collected and is yet to be shown.
func (p *Process) ended() bool {
	leader := p.threads[p.PID]
	return leader != nil && leader.queued && (leader.status.Exited() || leader.status.Signaled())
}

// Processes returns the traced processes in the order of their ids.
func (l *Loop) Processes() []*Process {
	return slices.SortedFunc(maps.Values(l.processes), func(a, b *Process) int { return a.PID - b.PID })
}

// Threads returns the traced threads that have not passed their last stop, in the order of their ids.
func (p *Process) Threads() []*Thread {
	threads := slices.SortedFunc(maps.Values(p.threads), func(a, b *Thread) int { return a.TID - b.TID })
	return slices.DeleteFunc(threads, func(t *Thread) bool { return t.exiting || t.released })
}

// Alone reports whether only one thread of the process is traced.
func (p *Process) Alone() bool { return len(p.threads) == 1 }

// Read stops every thread of the process, traced or not, and returns them as a
// capture lists them. They stay stopped until control returns to the loop. A
// thread that sleeps in the kernel and cannot stop has only some registers.
func (p *Process) Read() []backend.Thread {
	if p.loop.config.Mode == Leaders {
		_ = p.seizeThreads(true) // Threads that cannot be seized are left out.
	} else {
		p.Freeze()
	}
	var threads []backend.Thread
	for _, t := range p.Threads() {
		regs := t.Regs()
		if regs == nil {
			regs = sleepingRegs(t.TID, p.is32())
			if regs == nil {
				continue
			}
		}
		threads = append(threads, backend.Thread{
			TID: t.TID, TP: regs.TP(), Regs: regs.DWARF(), Stack: p.Memory(), Syscall: regs.Syscall(), Suspended: t.listen,
		})
	}
	return threads
}

// Release lets go of the process. Stops that were under way are still shown, and
// last, if set, runs once none of its threads can run. The end of the launched
// command is reported all the same.
func (p *Process) Release(last func()) {
	p.loop.settle(func() []*Process { return []*Process{p} })
	if last != nil {
		last()
	}
	for _, t := range p.threads {
		// One that cannot stop now is let go when it does.
		t.guest, t.leaving = !p.loop.command.is(t), true
		t.detach()
	}
	for _, t := range p.loop.threads {
		if t.parked {
			t.parked = false
			t.proceed()
		}
	}
}

// Kill sends the process SIGKILL. Its id cannot have been reused, as it has not been reaped.
func (p *Process) Kill() { _ = unix.Kill(p.PID, unix.SIGKILL) }
