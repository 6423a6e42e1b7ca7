package tracee

import "golang.org/x/sys/unix"

// Kind is why a thread stopped.
type Kind uint8

// The kinds of stop.
const (
	// Exec is the end of a successful execve, before the program's first instruction.
	Exec Kind = iota
	// Fork is the creation of a process. Its thread Child is stopped too, and has not run yet.
	Fork
	// Clone is the creation of the thread Child, likewise.
	Clone
	// Signal is a signal about to be delivered.
	Signal
	// Pause is job control, or the end of a Freeze.
	Pause
	// Untraced is a thread about to make a child with CLONE_UNTRACED, after Thread.WatchClones.
	Untraced
	// Exiting is the last stop of a thread, which still has its registers and memory. SIGKILL can skip it.
	Exiting
	// Gone is no stop: the thread has ended.
	Gone
)

// Stop is one report of a thread. It is valid only during the callback.
type Stop struct {
	Kind   Kind
	Thread *Thread
	// Child is set for Fork and Clone. Shared reports that it uses its parent's memory, as after vfork.
	Child  *Thread
	Shared bool
	// Caller is, for Exec, the id that the calling thread had.
	Caller int
	// Status is set for Exiting and Gone. Last reports that the process is Gone with this thread.
	Status unix.WaitStatus
	Last   bool
}

func (l *Loop) dispatchNext() {
	t := l.queue[0]
	if len(l.queue) == 1 {
		l.queue = l.queue[:0]
	} else {
		l.queue = l.queue[1:]
	}
	if !t.queued {
		return
	}
	t.queued = false
	switch status := t.status; {
	case status.Exited() || status.Signaled():
		l.gone(t)
	case t.released || l.lostCommand(t):
		l.command.jobControl(t, status.Stopped())
	case t.load():
		l.stopped(t)
		t.proceed()
	}
}

// lostCommand notices that a stop came to the command's parent and not to its
// tracer, because a thread that was not traced has taken over with an exec.
func (l *Loop) lostCommand(t *Thread) bool {
	if t.exiting && event(t.status) == 0 && l.command.is(t) {
		t.stopped, t.released, l.command.untraced = false, true, true
	}
	return t.released
}

func (l *Loop) show(stop Stop) {
	t := stop.Thread
	shown := !t.guest
	if l.command.is(t) {
		// Nobody else can learn how the command ended.
		shown = l.command.executed && (shown || stop.Kind == Gone)
	}
	if shown {
		t.stop = stop
		l.config.Stop(&t.stop)
	}
}

func (l *Loop) stopped(t *Thread) {
	switch event(t.status) {
	case 0:
		t.restoreSiginfo()
		t.Process.disturbed = t.Process.disturbed || t.signal != unix.SIGTRAP
		l.show(Stop{Kind: Signal, Thread: t})
	case unix.PTRACE_EVENT_STOP:
		kind := Pause
		if t.clonesUntraced {
			kind, t.clonesUntraced = Untraced, false
		}
		l.show(Stop{Kind: kind, Thread: t})
		l.command.jobControl(t, t.listen)
	case unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK, unix.PTRACE_EVENT_CLONE:
		l.born(t, t.message)
	case unix.PTRACE_EVENT_EXEC:
		l.executed(t)
	case unix.PTRACE_EVENT_EXIT:
		// A thread that is killed while it forks does not report its child, which would stay stopped.
		if child := t.forkResult(); child > 0 && l.threads[child] == nil {
			l.born(t, child)
		}
		l.show(Stop{Kind: Exiting, Thread: t, Status: unix.WaitStatus(t.message)})
		t.exiting = true
	}
}

func (l *Loop) born(parent *Thread, tid int) {
	flags := parent.cloneFlags()
	status, ok := l.early[tid]
	delete(l.early, tid)
	if !ok && tid > 0 && l.threads[tid] == nil {
		status, ok = l.await(tid)
	}
	if !ok {
		return
	}
	kind, process := Clone, parent.Process
	if flags&unix.CLONE_THREAD == 0 {
		kind, process = Fork, l.addProcess(tid)
		parent.Process.disturbed = true
		if flags&unix.CLONE_VM != 0 {
			process.memory = parent.Process.Memory().share()
		}
	}
	child := process.addThread(tid)
	child.guest = parent.guest || kind == Clone && !process.tracesNewThreads()
	if kind == Clone {
		process.starts++
	}
	parent.skipsExit = parent.skipsExit || l.config.Mode == Leaders
	child.skipsExit = parent.skipsExit
	child.arrive(status)
	if !child.guest {
		l.show(Stop{Kind: kind, Thread: parent, Child: child, Shared: flags&unix.CLONE_VM != 0})
	}
	// A thread that ends its process at once would move the parent to its last stop, which would then be cut short.
	if event(parent.status) == unix.PTRACE_EVENT_CLONE && l.config.Mode == Leaders {
		parent.proceed()
	}
	if event(status) == unix.PTRACE_EVENT_STOP {
		child.proceed()
	} else {
		child.enqueue()
	}
}

func (l *Loop) executed(t *Thread) {
	p, caller := t.Process, t.message
	t.exiting, t.skipsExit = false, true // The options are now the caller's.
	t.watchesClones = false
	p.closeMemory()
	p.syscallAt, p.starts, p.ends = 0, 0, 0
	if l.command.is(t) {
		l.command.executed = true
	}
	for _, other := range p.threads {
		if other != t {
			other.remove()
		}
	}
	l.show(Stop{Kind: Exec, Thread: t, Caller: caller})
}

func (l *Loop) gone(t *Thread) {
	p := t.Process
	t.remove()
	p.ends++
	last := t.TID == p.PID || len(p.threads) == 0
	if last {
		defer p.remove()
	}
	l.show(Stop{Kind: Gone, Thread: t, Status: t.status, Last: last})
}
