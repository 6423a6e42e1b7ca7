package timeline

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// Read folds a trace file. See [Decode].
func Read(path string) (*Timeline, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	tl, err := Decode(f)
	if pathErr := (*os.PathError)(nil); err != nil && !errors.As(err, &pathErr) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tl, err
}

// Decode folds a trace. One that is cut or damaged gives what came before the
// damage, marked [Timeline.CutShort] and with a gap that says so. If nothing
// came before it, the error is a [*trace.DamageError].
func Decode(in io.Reader) (*Timeline, error) {
	r, err := trace.NewReader(in)
	if err != nil {
		return nil, err
	}
	var b Builder
	var end ending
	for events := 0; ; events++ {
		e, err := r.Next()
		if err == nil && b.full {
			end.keep(e, &b.tl.Counts)
			continue
		} else if err == nil {
			b.Add(e)
			continue
		}
		end.fold(&b)
		if errors.Is(err, io.EOF) {
			break
		}
		if damage := (*trace.DamageError)(nil); !errors.As(err, &damage) || events == 0 {
			return nil, err
		}
		b.tl.CutShort = true
		gap := &trace.Gap{At: trace.At{Time: b.tl.End}, Since: b.tl.End, Kind: trace.GapDetail, Text: err.Error()}
		if !b.ended {
			gap.Kind, gap.Text = trace.GapLost, gap.Text+", and whatever came later is missing"
		}
		b.Add(gap)
		break
	}
	return b.Finish(), nil
}

// ending holds the last events of a trace that is too large to fold, since that is where a crash is.
type ending struct {
	// events is a ring, in which next is the oldest once it is full.
	events []trace.Event
	next   int
	// skipped counts the events that fell out of it, the latest of which was at until.
	skipped int
	until   time.Duration
}

func (e *ending) keep(event trace.Event, counts *Counts) {
	if len(e.events) < endingEvents {
		e.events = append(e.events, event)
		return
	}
	oldest := e.events[e.next]
	counts.skip(oldest)
	e.skipped++
	e.until = max(e.until, clamp(oldest.Where().Time))
	e.events[e.next] = event
	e.next = (e.next + 1) % endingEvents
}

// fold adds the events after a gap for those that were skipped.
func (e *ending) fold(b *Builder) {
	b.full, b.reserve = false, endingRecords
	if e.skipped > 0 {
		text := fmt.Sprintf("%d events before the end were skipped: the limit is %d records in memory",
			e.skipped, fullRecords)
		b.Add(&trace.Gap{At: trace.At{Time: e.until}, Since: b.tl.End, Kind: trace.GapLost, Text: text})
	}
	for _, event := range slices.Concat(e.events[e.next:], e.events[:e.next]) {
		b.Add(event)
	}
}

// addGap counts what a gap stands for.
func (c *Counts) addGap(g *trace.Gap) {
	sane := func(n int) int { return min(max(n, 0), 1<<40) }
	c.LostEvents += sane(g.Lost)
	c.Processes += sane(g.Dropped.Processes)
	c.Threads += sane(g.Dropped.Threads)
	c.KeyDestructors += sane(g.Dropped.Calls[trace.KeyDestructor])
	c.TLSDestructors += sane(g.Dropped.Calls[trace.TLSDestructor])
	c.ExitHandlers += sane(g.Dropped.Calls[trace.ExitHandler])
	c.ELFDestructors += sane(g.Dropped.Calls[trace.ELFDestructor])
}

// skip counts an event that is not folded.
func (c *Counts) skip(event trace.Event) {
	switch e := event.(type) {
	case *trace.ProcessStart:
		c.Processes++
		c.Threads++
	case *trace.ThreadCreate:
		c.Threads++
	case *trace.Gap:
		c.addGap(e)
	case *trace.Call:
		byKind := []*int{&c.KeyDestructors, &c.TLSDestructors, &c.ExitHandlers, &c.ELFDestructors}
		if int(e.Kind) < len(byKind) {
			*byKind[e.Kind]++
		}
	}
}
