package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
	"github.com/ortrace/ortrace/ui/text"
)

// Threads stop side by side, so their times do not add up to that of the process. The thread that ends the process
// has to wait for whatever matters, so its time is what is shared out: to the innermost shutdown call, destructor or
// handler, or to the join that it was in. With no stop signal, shutdown calls on other threads count too.

const exitItself = "exit itself"

// part is something that stopping spent time in.
type part struct {
	text     string
	function *trace.Location
	start    time.Duration
	times    timeline.StateTimes
}

// stopper returns the thread that ends a process.
func stopper(p *timeline.Process) *timeline.Thread {
	if len(p.Exits) > 0 && p.Exits[0].Thread != nil {
		return p.Exits[0].Thread
	}
	if c := p.Final(); c != nil && c.Thread != nil {
		return c.Thread
	}
	return p.Main()
}

// stoppingParts returns what a process's stopping took until a time, the longest first.
func stoppingParts(p *timeline.Process, until time.Duration) []*part {
	// Many calls share a function, and putting one into words is slow.
	type cause struct {
		thread, joined *timeline.Thread
		function       *trace.Location
		object         *trace.Variable
		phase          timeline.Phase
	}
	var parts []*part
	byCause, byText := map[cause]*part{}, map[string]*part{}
	last, since := stopper(p), stopping.Until(p)
	if p.Stop != nil {
		since = min(since, p.Stop.Time)
	}
	for _, t := range p.Threads {
		if t != last && (p.Stop != nil || len(t.Shutdowns) == 0) {
			continue
		}
		for piece, spans := range stopping.Pieces(t) {
			inCall := slices.ContainsFunc(spans, func(s stopping.Span) bool { return s.Call != nil })
			counts := t == last && piece.Start >= since || p.Stop == nil && inCall
			if !counts || piece.Start >= until {
				continue
			}
			c := cause{thread: t, phase: piece.Phase}
			if len(spans) > 0 {
				c.function = spans[len(spans)-1].Function
			} else if piece.Call != nil {
				c.function, c.object = piece.Call.Function, piece.Call.Object.Variable
			}
			if piece.Span.Join != nil {
				c.joined = piece.Span.Join.Target
			}
			if byCause[c] == nil {
				words := describePiece(t, piece, spans)
				if byText[words] == nil {
					byText[words] = &part{text: words, function: c.function, start: piece.Start}
					parts = append(parts, byText[words])
				}
				byCause[c] = byText[words]
			}
			byCause[c].times.Add(piece.Times())
		}
	}
	// The kernel takes the process apart after its last thread has gone.
	if own := byText[exitItself]; own != nil && until > last.End {
		own.times[trace.OnCPU] += until - last.End
	}
	slices.SortStableFunc(parts, func(a, b *part) int { return cmp.Compare(b.times.Sum(), a.times.Sum()) })
	return parts
}

func describePiece(t *timeline.Thread, piece timeline.Piece, spans []stopping.Span) string {
	place := ""
	switch n := len(spans); {
	case n > 0 && spans[n-1].Signal != nil:
		place = "signal handler " + text.Brief(spans[n-1].Function.Symbol())
	case n > 0:
		place = text.Brief(spans[n-1].Function.Symbol())
	case piece.Call != nil:
		place = describeCall(piece.Call)
	}
	switch join := piece.Span.Join; {
	case join != nil && place != "":
		return "joining " + text.Thread(join.Target) + " in " + place
	case join != nil:
		return "joining " + text.Thread(join.Target)
	case place != "":
		return place
	case piece.Start < stopping.Until(t.Process):
		return text.Thread(t) + " before exit"
	}
	return exitItself
}

// describeStopping says how long a process took to stop, from what, and what took longest. It may return "".
func describeStopping(p *timeline.Process) string {
	took := p.Stopping()
	if took == 0 {
		return ""
	}
	began, i := "exit", slices.IndexFunc(p.Shutdowns, (*timeline.ShutdownCall).Teardown)
	if p.Stop != nil {
		began = trace.SignalName(p.Stop.Number)
	} else if i >= 0 && p.Shutdowns[i].Time < stopping.Until(p) {
		began = text.Brief(p.Shutdowns[i].Function.Symbol())
	}
	s := fmt.Sprintf("Stopping took %s from %s", text.Duration(took), began)
	parts := stoppingParts(p, p.End)
	if len(parts) == 0 {
		return s + "."
	}
	return fmt.Sprintf("%s; longest was %s (%s).", s, parts[0].text, text.Duration(parts[0].times.Sum()))
}

// shutdownEpisodes returns an episode for the stop signal, and one for each of the slowest shutdown functions.
func shutdownEpisodes(p *timeline.Process) (account []Episode, omitted int) {
	index := map[timeline.Place]int{}
	var slowestCalls []*timeline.ShutdownCall
	for _, c := range p.Shutdowns {
		if !c.Teardown() {
			continue
		}
		i, known := index[timeline.PlaceOf(c.Function)]
		if !known {
			i = len(account)
			index[timeline.PlaceOf(c.Function)] = i
			account = append(account, Episode{Kind: "shutdown-call", Calls: []Calls{}})
			slowestCalls = append(slowestCalls, c)
		}
		e, took := &account[i], max(c.End-c.Time, 0)
		e.Count++
		e.Total += took
		if took >= e.Duration || !c.Finished {
			e.Time, e.Duration, e.Finished, e.TID = c.Time, took, c.Finished, c.Thread.TID
			slowestCalls[i] = c
		}
	}
	for i, c := range slowestCalls {
		account[i].Meanwhile = []string{}
		account[i].Text = who(c.Thread) + " called " + text.Brief(c.Function.Symbol())
		if c.Stack != nil && len(c.Stack.Locations) > 0 {
			account[i].Text += from(&trace.Stack{Locations: c.Stack.Locations[1:]})
		}
		for _, s := range c.Steps() {
			line := Calls{Time: s.Start, Duration: s.End - s.Start, Count: 1, Text: s.Function.Name()}
			line.Finished = c.Finished || s.End < c.End
			account[i].Calls = append(account[i].Calls, line)
		}
	}
	slices.SortStableFunc(account, func(a, b Episode) int { return cmp.Compare(b.Total, a.Total) })
	kept := min(len(account), maxEpisodes)
	for _, e := range account[kept:] {
		omitted += e.Count
	}
	account = account[:kept]
	if p.Stop != nil {
		account = append(account, signalEpisode(p))
	}
	return account, omitted
}

// signalEpisode runs from the stop signal to exit.
func signalEpisode(p *timeline.Process) Episode {
	s, until := p.Stop, max(stopping.Until(p), p.Stop.Time)
	e := Episode{
		Kind: "shutdown", Time: s.Time, Duration: until - s.Time, Total: until - s.Time, Count: 1, TID: stopper(p).TID,
		Finished: len(p.Exits) > 0 || p.Outcome.Kind == trace.OutcomeExit, Calls: []Calls{},
		Text:      trace.SignalName(s.Number) + " came",
		Meanwhile: meanwhile(p, episode{thread: stopper(p), start: s.Time, end: until}),
	}
	if sender := stopping.Sender(p, s); sender != "" {
		e.Text += " from " + sender
	}
	if means := stopping.Means(s); means != "" {
		e.Text += ", " + text.Thread(s.Thread) + " took it by " + text.Short(means)
	}
	parts := stoppingParts(p, until)
	parts = parts[:min(len(parts), 2*slowest)]
	slices.SortStableFunc(parts, func(a, b *part) int { return cmp.Compare(a.start, b.start) })
	for _, part := range parts {
		line := Calls{Time: part.start, Duration: part.times.Sum(), Count: 1, Finished: true, Text: part.text}
		if part.function != nil {
			line.Function = new(entryFrame(part.function))
		}
		if line.Duration >= slow {
			line.States = describeStates(part.times)
		}
		e.Calls = append(e.Calls, line)
	}
	return e
}
