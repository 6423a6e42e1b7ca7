// Package stopping finds what threads did while their process was stopping: in the handler of a stop signal, in
// shutdown calls, in their samples, and on the critical path. The report, the chart and the profile all take it from
// here, and so agree.
package stopping

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Span is a shutdown call, a step of one, or a run of a stop signal's handler. One of Call and Signal is set.
type Span struct {
	Start, End time.Duration
	Function   *trace.Location
	Call       *timeline.ShutdownCall
	Signal     *timeline.Signal
}

// Spans returns a thread's spans, each before those inside it.
func Spans(t *timeline.Thread) []Span {
	var spans []Span
	for _, s := range t.Process.Signals {
		if s.Thread == t && s.Handler != nil && s.End > s.Taken {
			spans = append(spans, Span{Start: s.Taken, End: s.End, Function: s.Handler, Signal: s})
		}
	}
	for _, c := range t.Shutdowns {
		if c.Teardown() {
			spans = append(spans, Span{Start: c.Time, End: max(c.Time, c.End), Function: c.Function, Call: c})
		}
		for _, s := range c.Steps() {
			spans = append(spans, Span{Start: s.Start, End: s.End, Function: s.Function, Call: c})
		}
	}
	slices.SortStableFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	return spans
}

// pieces is [timeline.Thread.Pieces], cut also where a span starts or ends.
func pieces(t *timeline.Thread) iter.Seq[Stretch] {
	return func(yield func(Stretch) bool) {
		var open []Span
		coming := Spans(t)
		for rest := range t.Pieces() {
			for rest.Start < rest.End {
				for len(coming) > 0 && coming[0].Start <= rest.Start {
					open, coming = append(open, coming[0]), coming[1:]
				}
				open = slices.DeleteFunc(open, func(s Span) bool { return s.End <= rest.Start })
				piece := rest
				if len(coming) > 0 {
					piece.End = min(piece.End, coming[0].Start)
				}
				inner := open[max(len(open)-maxDepth, 0):]
				for _, s := range inner {
					piece.End = min(piece.End, s.End)
				}
				for len(inner) > 0 && piece.Call != nil && inner[0].Start < piece.Call.Start {
					inner = inner[1:]
				}
				if !yield(Stretch{Piece: piece, Thread: t, Spans: slices.Clone(inner)}) {
					return
				}
				rest.Start = piece.End
			}
		}
	}
}

// maxDepth bounds the spans around one piece. Only runaway recursion goes deeper.
const maxDepth = 64

// Until returns when the phase that a stop signal began ends: at the call of exit, or with the process.
func Until(p *timeline.Process) time.Duration {
	if len(p.Exits) > 0 {
		return p.Exits[0].Time
	}
	return p.End
}

// Sender says who sent a signal to a process, as in "systemd (pid 1)", or returns "".
func Sender(p *timeline.Process, s *timeline.Signal) string {
	switch {
	case s.Sender == 0:
		return ""
	case s.Sender == p.PID:
		return "the process itself"
	case s.SenderName == "":
		return fmt.Sprintf("pid %d", s.Sender)
	}
	return fmt.Sprintf("%s (pid %d)", s.SenderName, s.Sender)
}

// Means says how a thread took a signal, or returns "" if that was not seen.
func Means(s *timeline.Signal) string {
	switch {
	case s.Thread == nil:
		return ""
	case s.Step == trace.SignalAwaited:
		return "sigwait"
	case s.Step == trace.SignalRead:
		return "a signalfd"
	case s.Handler != nil:
		return "the handler " + s.Handler.Symbol()
	}
	return "a handler"
}
