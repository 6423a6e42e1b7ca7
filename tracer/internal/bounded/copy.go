package bounded

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// copier writes the events that stay, and sums up those that go.
type copier struct {
	*ranking
	out *trace.Writer
	cut worth
	// gaps has one of each kind, to stand for those of the whole trace that go, and for the dropping itself.
	gaps map[trace.GapKind]*trace.Gap
	// states has the scheduler states that have gone of each thread, as one total.
	states map[int]*trace.StateTotals
}

// copy writes at most a number of events, and a few that stand for the rest.
func (r *ranking) copy(out *trace.Writer, in *trace.Reader, events int) error {
	c := copier{ranking: r, out: out, cut: r.cut(events)}
	c.gaps, c.states = map[trace.GapKind]*trace.Gap{}, map[int]*trace.StateTotals{}
	place := -1
	err := each(in, func(event trace.Event) error {
		place++
		if r.worth(place) > c.cut {
			return c.keep(event, r.entries[place].life)
		}
		c.drop(event, r.worth(place).tier())
		return nil
	})
	if err != nil {
		return err
	}
	for _, kind := range slices.Sorted(maps.Keys(c.gaps)) {
		if kind == trace.GapDropped {
			c.gaps[kind].Text = describe(c.gaps[kind])
		}
		if err := out.Write(c.gaps[kind]); err != nil {
			return err
		}
	}
	return out.Flush()
}

func (c *copier) keep(event trace.Event, l *life) error {
	switch e := event.(type) {
	case *trace.ThreadCreate:
		if l.creator != nil && l.creator.worth <= c.cut && l.creator.worth.tier() < live {
			e.TID = 0
		}
		delete(c.states, e.Child)
	case *trace.ProcessStart:
		delete(c.states, e.PID)
	case *trace.Gap:
		if e.Kind == trace.GapDropped {
			c.merge(e)
			return nil
		}
	case *trace.StateChange, *trace.StateTotals:
		tid := e.Where().TID
		if c.states[tid] == nil {
			break
		}
		total := c.addState(e)
		delete(c.states, tid)
		// A change is still needed for the futex that it names.
		if _, isTotal := e.(*trace.StateTotals); isTotal {
			event = total
		} else if err := c.out.Write(total); err != nil {
			return err
		}
	}
	return c.out.Write(event)
}

func (c *copier) drop(event trace.Event, t tier) {
	at := event.Where()
	dropped := &trace.Gap{At: trace.At{Time: at.Time}, Kind: trace.GapDropped}
	switch e := event.(type) {
	case *trace.StateChange, *trace.StateTotals:
		c.addState(e)
	case *trace.ThreadExit:
		delete(c.states, e.TID)
	case *trace.ThreadCreate:
		dropped.Dropped.Threads++
	case *trace.ProcessStart:
		dropped.Dropped.Processes++
		dropped.Dropped.Threads++
	case *trace.ProcessExit:
		if tierOfEnd(e.Outcome) == failed {
			dropped.Dropped.Failed++
		}
	case *trace.Call:
		if int(e.Kind) < len(dropped.Dropped.Calls) {
			dropped.Dropped.Calls[e.Kind]++
		}
	case *trace.Gap:
		if e.PID == 0 {
			c.merge(e)
			return
		}
	}
	c.merge(dropped)
	if t >= live {
		const text = "what was still alive did not fit within the size limit, so its oldest events were dropped too"
		c.merge(&trace.Gap{At: trace.At{Time: at.Time}, Since: at.Time, Kind: trace.GapLost})
		c.gaps[trace.GapLost].Text = text
	}
}

// merge widens the gap of a kind to cover another.
func (c *copier) merge(g *trace.Gap) {
	sum := c.gaps[g.Kind]
	if sum == nil {
		c.gaps[g.Kind] = new(*g)
		return
	}
	if g.Text != sum.Text && g.Text != "" {
		sum.Text = "many early gaps of kind " + g.Kind.String()
	}
	sum.Since, sum.Time = min(sum.Since, g.Since), max(sum.Time, g.Time)
	sum.Lost += g.Lost
	sum.Dropped.Processes += g.Dropped.Processes
	sum.Dropped.Failed += g.Dropped.Failed
	sum.Dropped.Threads += g.Dropped.Threads
	for kind, n := range g.Dropped.Calls {
		sum.Dropped.Calls[kind] += n
	}
}

// addState adds a state event to the total of its thread, and returns that.
func (c *copier) addState(event trace.Event) *trace.StateTotals {
	next, isTotal := event.(*trace.StateTotals)
	if !isTotal {
		change := event.(*trace.StateChange)
		next = &trace.StateTotals{At: change.At, Since: change.Time, State: change.State}
	}
	total := c.states[next.TID]
	if total == nil {
		c.states[next.TID] = next
		return next
	}
	spent := []*time.Duration{&total.OnCPU, &total.Runnable, &total.Blocked, &total.Stopped}
	if int(total.State) < len(spent) {
		*spent[total.State] += max(next.Since-total.Time, 0)
	}
	for state, d := range []time.Duration{next.OnCPU, next.Runnable, next.Blocked, next.Stopped} {
		*spent[state] += d
	}
	total.At, total.State = next.At, next.State
	return total
}

func describe(g *trace.Gap) string {
	d := g.Dropped
	text := fmt.Sprintf("to stay within the size limit, what was over in the first %v is counted but not kept "+
		"(threads: %d, processes: %d)", g.Time.Round(time.Second/10), d.Threads, d.Processes)
	if d.Failed > 0 {
		text += fmt.Sprintf("; %d of those processes had crashed or been killed", d.Failed)
	}
	return text
}
