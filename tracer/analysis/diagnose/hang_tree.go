package diagnose

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A wait for another process is no hang as far as one process can tell. It is one where
// the whole command stands still, and none of its processes waits for the world outside.

// standstill returns the processes that a command's time-out found, if nothing is left to move any of them.
func standstill(tl *timeline.Timeline, gaps map[int][]*trace.Gap) []*process {
	var all []*process
	for _, tp := range tl.Processes {
		if tl.Begin.Verb != "run" || tp.Final() == nil || tp.Final().Reason != trace.CaptureTimeout {
			continue
		}
		p := newProcess(tp, gaps)
		if slices.ContainsFunc(p.captured(), p.mayMove) {
			return nil
		}
		all = append(all, p)
	}
	return all
}

var awaitsChild = oneOf("wait4", "waitid", "waitpid")

// mayMove reports a thread that is at work, or whose wait something outside the command could end.
func (p *process) mayMove(c *timeline.ThreadCapture) bool {
	if !blocked(c) || !p.still(c) {
		return true
	}
	if c.Wait.Kind != trace.WaitSyscall || awaitsChild(c.Wait.Syscall) {
		return false
	}
	const standardStreams = 3
	outside := func(s *trace.Source) bool {
		return s.Feeder != trace.FedBySelf && (s.Name != "pipe" || s.Descriptor < standardStreams)
	}
	sources := evidenceOf[*trace.Source](p, c.Thread)
	return len(sources) == 0 || slices.ContainsFunc(sources, outside)
}

// waitForStuckChild: a teardown waits for a child process, which itself waits to be told something.
func waitForStuckChild(p *process, h hang) *draft {
	if !awaitsChild(h.last().Wait.Syscall) || !p.meant(h) {
		return nil
	}
	children := slices.DeleteFunc(slices.Clone(p.standstill()), func(q *process) bool {
		return q.Parent != p.Process || q.end.Of(q.Main()) == nil
	})
	if len(children) == 0 {
		return nil
	}
	// A runtime's helper, such as the resource tracker of multiprocessing, runs none of the program's code.
	atWork := func(q *process) bool { return len(spots(locations(q.end.Of(q.Main()).Stack))) > 0 }
	child := children[max(slices.IndexFunc(children, atWork), 0)]
	stuck := child.follow(child.end.Of(child.Main())).last()
	where := firstNamed(spots(locations(stuck.Stack)))

	d := p.newHang(h, "child", h.last())
	d.Title = "teardown waits for a child process that never ends"
	d.identity = []string{"child", cmp.Or(stableCall(h.head().Call), innermost(h.head().Stack).stable()), where.stable()}
	d.say("%s waits for a child process to end.", p.stuck(h.head(), h.stopping))
	d.say("Its child, process %d, is blocked %s, in %s.", child.PID, child.parked(stuck), cmp.Or(where.placed(), child.Name()))
	d.say("Nothing has told it to stop, and every other process of the command is blocked too.")
	d.add(step(child.ParentThread, child.Start, trace.Frame{}, nil, "process %d was started", child.PID), p.waits(h.last()))
	p.tellStart(d, h)
	d.Parties = append(d.Parties, where.frame.Function, child.Name())
	d.Fix = "tell the child to stop before waiting for it. If it reads a pipe, close every copy of the other end, its own too."
	if timeline.InPython(h.last().Stack, "multiprocessing/util.py", "_exit_function") {
		d.Fix = "tell the worker to stop before the main module ends, or start it with daemon=True."
	}
	return d
}

// waitForLockOfNoProcess: a teardown waits on a lock that multiprocessing shares, and nobody is left to release that.
func waitForLockOfNoProcess(p *process, h hang) *draft {
	last := h.last()
	inLock := func(function string) bool {
		return timeline.InPython(last.Stack, "multiprocessing/synchronize.py", function)
	}
	shared := last.Wait.Kind == trace.WaitSemaphore && slices.ContainsFunc([]string{"__enter__", "wait"}, inLock)
	if !shared || !p.meant(h) || len(p.standstill()) == 0 {
		return nil
	}
	d := p.newHang(h, "shared", last)
	if last != h.head() {
		d.say("%s is blocked in %s, %s.", p.stuck(h.head(), h.stopping), inPython(h.head()), p.parked(h.head()))
		d.add(p.waits(h.head()))
	}
	d.say("%s is blocked in %s on a lock or an event of multiprocessing.", thread(last.Thread), inPython(last))
	d.say("Every process of the command is blocked or has ended, and one that ends does not release such a lock.")
	d.add(p.started(last.Thread), p.waits(last))
	p.tellStart(d, h)
	d.Fix = "let no worker be killed or call os._exit while it holds the lock, or wait for it with a time limit."
	return d
}

func (p *process) treeHang(hangs []hang) *draft {
	for _, h := range hangs {
		if d := cmp.Or(waitForStuckChild(p, h), waitForLockOfNoProcess(p, h)); d != nil {
			return d
		}
	}
	return nil
}
