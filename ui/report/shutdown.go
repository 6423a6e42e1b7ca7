package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
)

// describeStopping says how long a process took to stop, from what, and what took longest. It may return "".
func describeStopping(p *timeline.Process, account *stopping.Part) string {
	took := p.Stopping()
	if took == 0 {
		return ""
	}
	began, i := "exit", slices.IndexFunc(p.Shutdowns, (*timeline.ShutdownCall).Teardown)
	if p.Stop != nil {
		began = trace.SignalName(p.Stop.Number)
	} else if i >= 0 && p.Shutdowns[i].Time < stopping.Until(p) {
		began = describe.Brief(p.Shutdowns[i].Function.Symbol())
	}
	s := fmt.Sprintf("Stopping took %s from %s", describe.Duration(took), began)
	parts := account.Parts
	if len(parts) == 0 {
		return s + "."
	}
	return fmt.Sprintf("%s; longest was %s (%s).", s, parts[0].Text, describe.Duration(parts[0].Duration()))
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
		account[i].Text = who(c.Thread) + " called " + describe.Brief(c.Function.Symbol())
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
		Kind: "shutdown", Time: s.Time, Duration: until - s.Time, Total: until - s.Time, Count: 1, TID: p.Stopper().TID,
		Finished: len(p.Exits) > 0 || p.Outcome.Kind == trace.OutcomeExit, Calls: []Calls{},
		Text:      trace.SignalName(s.Number) + " came",
		Meanwhile: meanwhile(p, episode{thread: p.Stopper(), start: s.Time, end: until}),
	}
	if sender := stopping.Sender(p, s); sender != "" {
		e.Text += " from " + sender
	}
	if means := stopping.Means(s); means != "" {
		e.Text += ", " + describe.Thread(s.Thread) + " took it by " + describe.Short(means)
	}
	parts := stopping.Account(stopping.Own(p.Stopper(), s.Time, until)).Parts
	parts = parts[:min(len(parts), 2*slowest)]
	slices.SortStableFunc(parts, func(a, b *stopping.Part) int { return cmp.Compare(a.Start, b.Start) })
	for _, part := range parts {
		line := Calls{Time: part.Start, Duration: part.Duration(), Count: 1, Finished: true, Text: part.Text}
		if function := part.Step.Function(); function != nil {
			line.Function = new(entryFrame(function))
		}
		if line.Duration >= slow {
			line.States = describeStates(part.Times)
		}
		e.Calls = append(e.Calls, line)
	}
	return e
}
