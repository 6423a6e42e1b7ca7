package bounded

import (
	"errors"
	"io"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/diagnose"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// tier is a reason to keep an event. A whole tier goes before anything of the next does.
type tier uint8

const (
	// uneventful is what is over, and nothing was wrong with.
	uneventful tier = iota
	// failed is a process that crashed or was killed.
	failed
	// cited is the evidence of a finding.
	cited
	// live is what is not over. Dropping any of it is a loss of events, which holds findings back.
	live
	// essential is the part of that which is processes, modules, keys and registrations.
	essential
	// first says what the trace is of.
	first
)

// worth is a tier and, within it, a place in the trace: the older goes first.
type worth int64

func worthOf(t tier, place int) worth { return worth(t)<<32 | worth(place) }

func (w worth) tier() tier { return tier(w >> 32) }

// citations are what the findings so far rest on.
type citations struct {
	pids   map[int]bool
	events map[trace.At]bool
}

// findingsOf asks the rules, so that what counts as eventful is written down once.
func findingsOf(in io.Reader) citations {
	c := citations{map[int]bool{}, map[trace.At]bool{}}
	tl, err := timeline.Decode(in)
	if err != nil {
		return c // The next reading meets the same error.
	}
	for _, f := range diagnose.Findings(tl) {
		c.pids[f.PID] = true
		for _, step := range f.Evidence {
			c.events[trace.At{Time: step.Time, PID: step.PID, TID: step.TID}] = true
		}
	}
	return c
}

// ranking is the worth of each event of a trace.
type ranking struct {
	entries []entry
	// sorted has the least worth first.
	sorted []worth
}

func rank(in io.Reader, cited citations) (*ranking, error) {
	reader, err := trace.NewReader(in)
	if err != nil {
		return nil, err
	}
	h := newHistory(cited)
	if err := each(reader, func(event trace.Event) error { h.add(event); return nil }); err != nil {
		return nil, err
	}
	h.settle()
	r := &ranking{entries: h.entries, sorted: make([]worth, len(h.entries))}
	for i := range r.sorted {
		r.sorted[i] = r.worth(i)
	}
	slices.Sort(r.sorted)
	return r, nil
}

// each reads a trace that is still being written, and so has no end.
func each(reader *trace.Reader, use func(trace.Event) error) error {
	for {
		event, err := reader.Next()
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = use(event)
		}
		if err != nil {
			return err
		}
	}
}

func (r *ranking) len() int { return len(r.entries) }

func (r *ranking) worth(place int) worth {
	e := r.entries[place]
	w := e.life.worth
	if w.tier() == live {
		w = worthOf(e.tier, place)
	}
	if e.outdated != 0 {
		w = min(w, worthOf(uneventful, int(e.outdated)))
	}
	return w
}

// fewer returns a share of a number of events. It stops once at the edge of each tier
// that matters, because those events may well fit where the estimate says that they do not.
func (r *ranking) fewer(events int, share float64) int {
	wanted := min(int(float64(events)*share), events-1)
	for _, t := range []tier{cited, live, essential, first} {
		below, _ := slices.BinarySearch(r.sorted, worthOf(t, 0))
		if edge := r.len() - below; wanted < edge && edge < events {
			return edge
		}
	}
	return wanted
}

// cut returns the worth that an event has to exceed, for at most a number of them to stay.
func (r *ranking) cut(events int) worth {
	if events >= r.len() {
		return -1
	}
	return r.sorted[r.len()-events-1]
}
