package diagnose

import (
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A blocked thread waits for at most one other: the one that it joins, or that holds its lock.
// So the wait-for graph is a set of chains, and all there is to know of one is how it ends.

// ending is how a chain of waits ends.
type ending uint8

const (
	// moving is a thread that runs, sleeps or will time out.
	moving ending = iota
	// unanswered is a wait that has no owner, such as on a condition variable or a pipe.
	unanswered
	// cycle is a wait for a thread that is earlier in the chain.
	cycle
	// abandoned is a wait for a thread that has ended, or that a fork left behind.
	abandoned
)

const maxChain = 64

// chain is a thread, the thread that it waits for, and so on.
type chain struct {
	threads []*timeline.ThreadCapture
	ending  ending
}

func (ch chain) head() *timeline.ThreadCapture { return ch.threads[0] }

func (ch chain) last() *timeline.ThreadCapture { return ch.threads[len(ch.threads)-1] }

func blocked(c *timeline.ThreadCapture) bool {
	return c.Wait.Kind != trace.WaitNone && c.Wait.Kind != trace.WaitSleep && !c.Wait.Timed && c.State == trace.Blocked
}

// follow returns the chain that starts at a captured thread.
func (p *process) follow(c *timeline.ThreadCapture) chain {
	ch := chain{threads: []*timeline.ThreadCapture{c}}
	for ; blocked(c) && len(ch.threads) < maxChain; ch.threads = append(ch.threads, c) {
		next := p.end.Of(c.Owner)
		switch {
		case c.Wait.Owner == 0:
			ch.ending = unanswered
		case slices.Contains(ch.threads, next):
			ch.ending = cycle
		case next != nil:
			c = next
			continue
		case c.Owner != nil && c.Owner.Process == p.Process &&
			(c.Wait.Kind == trace.WaitJoin || c.Owner.Fate != timeline.Finished):
			// The join is about to return, or the owner was missed by the capture.
		default:
			ch.ending = abandoned
		}
		break
	}
	return ch
}

// waitingSince returns when a captured thread began its wait, as far as the trace tells.
func (p *process) waitingSince(c *timeline.ThreadCapture) time.Duration {
	// Holding a thread for a capture wakes it for a moment.
	const disturbed = 20 * time.Millisecond
	t := c.Thread
	if n := len(t.Joins); c.Wait.Kind == trace.WaitJoin && n > 0 && !t.Joins[n-1].Finished {
		return t.Joins[n-1].Time
	}
	since := t.Start
	if n := len(t.Phases); n > 0 {
		since = t.Phases[n-1].Start
	}
	if c.Call != nil {
		since = max(since, c.Call.Start)
	}
	for _, s := range slices.Backward(t.States) {
		if s.State == trace.Blocked && s.Mixed == nil && s.Start < c.Time-disturbed {
			return max(since, s.Start)
		}
	}
	return since
}
