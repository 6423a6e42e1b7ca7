package chart

import (
	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
)

// shutdowns returns the phase that a stop signal put a thread in, its handlers and its shutdown calls.
func (b *builder) shutdowns(t *timeline.Thread) []Item {
	var items []Item
	if p := t.Process; p.Stop != nil {
		start, end := max(p.Stop.Time, t.Start), min(stopping.Until(p), t.End)
		if start < end {
			name := b.text("shutdown after " + trace.SignalName(p.Stop.Number))
			items = append(items, Item{start, end, name, b.note(0, Origin{}, signalFacts(p, p.Stop)...), kindShutdown})
		}
	}
	for _, s := range stopping.Spans(t) {
		item := Item{Start: s.Start, End: min(s.End, t.End), Name: b.symbol(s.Function)}
		if s.Signal != nil {
			item.Kind = kindHandler
			item.Note = b.note(b.push(0, s.Function), Origin{}, signalFacts(t.Process, s.Signal)...)
		} else {
			item.Kind, item.Note = kindShutdown, b.note(b.stack(s.Call.Stack), Origin{}, callFacts(s.Call)...)
			if s.Call.Kind == trace.ShutdownInterpreter {
				item.Kind = kindInterpreter
			}
		}
		items = append(items, item)
	}
	return items
}

func signalFacts(p *timeline.Process, s *timeline.Signal) []string {
	return []string{
		"Signal", trace.SignalName(s.Number), "Sender", stopping.Sender(p, s), "Taken by", describe.Short(stopping.Means(s)),
	}
}

func callFacts(c *timeline.ShutdownCall) []string {
	handle := ""
	if c.Handle.Addr != 0 {
		handle = describe.Short(describe.Data(c.Handle))
	}
	return []string{"Kind", "shutdown call", "Argument", handle, "Returned", never(c.Finished)}
}

// markStops marks the stop signals, and the calls that free a handle without being a phase.
func (b *builder) markStops(p *timeline.Process) {
	for _, s := range p.Signals {
		act := timeline.Act{Time: s.Time, Thread: s.Thread}
		if s.Thread == nil {
			act.Thread = p.Main()
		}
		b.mark(p, act, trace.SignalName(s.Number), signalFacts(p, s)...)
	}
	for _, c := range p.Shutdowns {
		if !c.Teardown() {
			b.mark(p, c.Act, b.Strings[b.symbol(c.Function)])
		}
	}
}
