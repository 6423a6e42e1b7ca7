package diagnose

import (
	"cmp"
	"slices"
	"strings"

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
	return filter(among, func(q *process) bool {
		isPeer := func(s *trace.Source) bool { return slices.Contains(s.Peers, q.PID) }
		return slices.ContainsFunc(evidenceOf[*trace.Source](p, c.Thread), isPeer)
	})
}

// awaitedChild returns the child that a thread waits for, with the last thread in the chain of its main one, or nil.
func (p *process) awaitedChild(c *timeline.ThreadCapture, among []*process) (*process, *timeline.ThreadCapture) {
	children := p.peersOf(c, among)
	if len(children) == 0 {
		children = among
	}
	child := find(children, func(q *process) bool { return q.parentPID() == p.PID && q.end.Of(q.Main()) != nil })
	if child == nil || !c.Wait.AwaitsChild() {
		return nil, nil
	}
	stuck := child.follow(child.end.Of(child.Main())).last()
	// A shell only passes the wait on.
	others := filter(among, func(q *process) bool { return q != p })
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

// stuckChild is a teardown that waits for a child process, which itself waits to be told something.
type stuckChild struct {
	hang
	child *process
	// stuck is the thread that the child's main one depends on, and where its innermost function with a name.
	stuck *timeline.ThreadCapture
	where spot
	// peers hold the other end of what it waits on.
	peers []*process
}

func waitForStuckChild(p *process, h hang) *draft {
	if !h.last().Wait.AwaitsChild() || !p.meant(h) {
		return nil
	}
	child, stuck := p.awaitedChild(h.last(), p.standstill())
	// A child with a deadlock of its own has a finding that says more.
	if child == nil || slices.ContainsFunc(teardownDeadlock(child), func(d *draft) bool { return d.claim > noClaim }) {
		return nil
	}
	f := stuckChild{h, child, stuck, firstNamed(spots(locations(stuck.Stack))), child.peersOf(stuck, p.standstill())}
	return h.endless(f, "child", h.stable(), f.where.stable())
}

// orphanedLock is a teardown that waits on a lock which multiprocessing shares, with nobody left to release that.
type orphanedLock struct{ hang }

func waitForLockOfNoProcess(p *process, h hang) *draft {
	last := h.last()
	inPackage := func(s spot) bool {
		return s.location.Interpreted && strings.Contains(s.frame.File, "/multiprocessing/")
	}
	inSharedMemory := hasEvidence[*trace.Source](p, last.Thread)
	shared := last.Wait.Kind == trace.WaitSemaphore && inSharedMemory &&
		slices.ContainsFunc(allFrames(last.Stack), inPackage)
	if !shared || !p.meant(h) || len(p.standstill()) == 0 {
		return nil
	}
	return h.endless(orphanedLock{h}, pythonIdentity("shared", last)...)
}

func (p *process) treeHang(hangs []hang) *draft {
	for _, h := range hangs {
		if d := cmp.Or(waitForStuckChild(p, h), waitForLockOfNoProcess(p, h)); d != nil {
			return d
		}
	}
	return nil
}
