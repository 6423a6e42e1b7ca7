package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A wait for another process is no hang as far as one process can tell. It is one where
// the whole command stands still, and none of its processes waits for the world outside.

// standstill returns the processes that a command's time-out found, if nothing is left to move any of them.
func standstill(tl *timeline.Timeline, gaps map[int][]*trace.Gap) []*process {
	var all []*process
	inside := map[int]bool{}
	for _, tp := range tl.Processes {
		if tl.Begin.Verb == "run" && tp.Final() != nil && tp.Final().Reason == trace.CaptureTimeout {
			all, inside[tp.PID] = append(all, newProcess(tp, gaps)), true
		}
	}
	for _, p := range all {
		// Each is asked only for the hangs that it has by itself.
		p.standstill = func() []*process { return nil }
		if slices.ContainsFunc(p.captured(), func(c *timeline.ThreadCapture) bool { return p.mayMove(c, inside) }) {
			return nil
		}
	}
	return all
}

// mayMove reports a thread that is at work, or whose wait something else
// than the processes inside the command could end.
func (p *process) mayMove(c *timeline.ThreadCapture, inside map[int]bool) bool {
	if !blocked(c) || !p.still(c) {
		return true
	}
	if c.Wait.Kind != trace.WaitSyscall {
		return false
	}
	sources := evidenceOf[*trace.Source](p, c.Thread)
	outside := func(s *trace.Source) bool {
		if len(s.Peers) > 0 {
			return slices.ContainsFunc(s.Peers, func(pid int) bool { return !inside[pid] })
		}
		const standardStreams = 3
		return s.Feeder != trace.FedBySelf && (s.Name != "pipe" || s.Descriptor < standardStreams)
	}
	return len(sources) == 0 && !c.Wait.AwaitsChild() || slices.ContainsFunc(sources, outside)
}

// peersOf returns the processes at a standstill that could end a thread's wait.
func (p *process) peersOf(c *timeline.ThreadCapture, among []*process) []*process {
	return slices.DeleteFunc(slices.Clone(among), func(q *process) bool {
		isPeer := func(s *trace.Source) bool { return slices.Contains(s.Peers, q.PID) }
		return !slices.ContainsFunc(evidenceOf[*trace.Source](p, c.Thread), isPeer)
	})
}

// awaitedChild returns the child that a thread waits for, with the last thread in the chain of its main one, or nil.
func (p *process) awaitedChild(c *timeline.ThreadCapture, among []*process) (*process, *timeline.ThreadCapture) {
	children := p.peersOf(c, among)
	if len(children) == 0 {
		children = among
	}
	i := slices.IndexFunc(children, func(q *process) bool { return q.parentPID() == p.PID && q.end.Of(q.Main()) != nil })
	if i < 0 || !c.Wait.AwaitsChild() {
		return nil, nil
	}
	child := children[i]
	stuck := child.follow(child.end.Of(child.Main())).last()
	// A shell only passes the wait on.
	others := slices.DeleteFunc(slices.Clone(among), func(q *process) bool { return q == p })
	if further, last := child.awaitedChild(stuck, others); further != nil {
		return further, last
	}
	return child, stuck
}

// parentPID returns the id of the process that forked this one, whatever this one has executed since, or 0.
func (p *process) parentPID() int {
	for q := p.Process; q != nil; q = q.Previous {
		if q.Parent != nil {
			return q.Parent.PID
		}
	}
	return 0
}

// waitForStuckChild: a teardown waits for a child process, which itself waits to be told something.
func waitForStuckChild(p *process, h hang) *draft {
	if !h.last().Wait.AwaitsChild() || !p.meant(h) {
		return nil
	}
	child, stuck := p.awaitedChild(h.last(), p.standstill())
	// A child with a deadlock of its own has a finding that says more.
	if child == nil || slices.ContainsFunc(teardownDeadlock(child), func(d *draft) bool { return d.claim > noClaim }) {
		return nil
	}
	where := firstNamed(spots(locations(stuck.Stack)))
	d := p.newHang(h, "child", h.last())
	d.Title = "teardown waits for a child process that never ends"
	d.identity = []string{"child", cmp.Or(stableCall(h.head().Call), innermost(h.head().Stack).stable()), where.stable()}
	d.say("%s waits for a child process to end.", p.stuck(h.head(), h.stopping))
	if where.location == nil {
		d.say("The child, %s, is blocked %s.", child.introduced(), child.parked(stuck))
	} else {
		d.say("The child, %s, is blocked %s, in %s.", child.introduced(), child.parked(stuck), where.placed())
	}
	d.Fix = "tell the child to stop before waiting for it. If it reads a pipe, " +
		"close every copy of the other end, its own too."
	var holders []string
	for _, peer := range child.peersOf(stuck, p.standstill()) {
		holders = append(holders, peer.introduced())
	}
	if len(holders) > 0 {
		d.say("The other end of that pipe is still open in %s.", describe.Some(holders, 3))
		d.Fix = "drain or close the pipe before the wait, and make it with O_CLOEXEC, so that no other child inherits an end."
	}
	d.say("Every other process of the command is blocked too.")
	d.add(step(child.ParentThread, child.Start, trace.Frame{}, nil, "process %d was started", child.PID),
		p.waits(h.last()))
	p.tellStart(d, h)
	d.Parties = append(d.Parties, where.frame.Function, child.Name())
	if timeline.InPython(h.last().Stack, "multiprocessing/util.py", "_exit_function") {
		d.Fix = "tell the worker to stop before the main module ends, or start it with daemon=True."
	}
	return d
}

func (p *process) introduced() string { return fmt.Sprintf("process %d (%s)", p.PID, short(p.Name())) }

// waitForLockOfNoProcess: a teardown waits on a lock that multiprocessing shares, and nobody is left to release that.
func waitForLockOfNoProcess(p *process, h hang) *draft {
	last := h.last()
	inPackage := func(s spot) bool {
		return s.location.Interpreted && strings.Contains(s.frame.File, "/multiprocessing/")
	}
	inSharedMemory := len(evidenceOf[*trace.Source](p, last.Thread)) > 0
	shared := last.Wait.Kind == trace.WaitSemaphore && inSharedMemory &&
		slices.ContainsFunc(allFrames(last.Stack), inPackage)
	if !shared || !p.meant(h) || len(p.standstill()) == 0 {
		return nil
	}
	d := p.newHang(h, "shared", last)
	if last != h.head() {
		d.say("%s is blocked in %s, %s.", p.stuck(h.head(), h.stopping), inPython(h.head()), p.parked(h.head()))
		d.add(p.waits(h.head()))
	}
	who := thread(last.Thread)
	if last == h.head() && h.phase != "" {
		who += ", which is " + h.phase + ","
	}
	d.say("%s is blocked in %s on a lock or an event of multiprocessing.", who, inPython(last))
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
