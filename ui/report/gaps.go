package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// maxGaps is the number of gaps of one kind that a report lists.
const maxGaps = 10

// gapKinds has the kinds that hide the most first.
var gapKinds = []struct {
	kind  trace.GapKind
	title string
}{
	{trace.GapLost, "Lost events"},
	{trace.GapProbe, "Not probed"},
	{trace.GapLate, "Before ortrace joined"},
	{trace.GapLibrary, "Probed late"},
	{trace.GapDropped, "Dropped"},
	{trace.GapDetail, "Missing detail"},
	{trace.GapStates, "Missing thread states"},
}

// gapKind returns the place and the title of a kind, which may be one of a later release.
func gapKind(name string) (rank int, title string) {
	for i, k := range gapKinds {
		if k.kind.String() == name {
			return i, k.title
		}
	}
	return len(gapKinds), "Other"
}

// newGaps merges gaps with the same text, and sorts them by kind.
func newGaps(gaps []*trace.Gap) []Gap {
	var merged []Gap
	index := map[string]int{}
	for _, g := range gaps {
		if _, ok := index[g.Text]; !ok {
			index[g.Text] = len(merged)
			merged = append(merged, Gap{Text: g.Text, Kind: g.Kind.String(), PID: g.PID, Since: g.Since, Time: g.Time})
		}
		merged[index[g.Text]].add(Gap{Count: 1, PID: g.PID, Since: g.Since, Time: g.Time})
	}
	listed := []Gap{}
	for _, group := range GroupGaps(merged) {
		if len(group.Gaps) > maxGaps {
			rest := &group.Gaps[maxGaps-1]
			for _, g := range group.Gaps[maxGaps:] {
				rest.add(g)
			}
			rest.Text, rest.sums = describe.Count(rest.Count, "other gap"), true
		}
		listed = append(listed, group.Gaps[:min(len(group.Gaps), maxGaps)]...)
	}
	return listed
}

func (g *Gap) add(other Gap) {
	g.Count += other.Count
	g.Since, g.Time = min(g.Since, other.Since), max(g.Time, other.Time)
	if g.PID != other.PID {
		g.PID = 0
	}
}

// GapGroup is the gaps of one kind.
type GapGroup struct {
	Title string
	Gaps  []Gap
}

// GroupGaps groups gaps by kind, those that hide the most first.
func GroupGaps(gaps []Gap) []GapGroup {
	byRank := map[int]GapGroup{}
	for _, g := range gaps {
		rank, title := gapKind(g.Kind)
		byRank[rank] = GapGroup{title, append(byRank[rank].Gaps, g)}
	}
	var groups []GapGroup
	for _, rank := range slices.SortedFunc(maps.Keys(byRank), cmp.Compare) {
		groups = append(groups, byRank[rank])
	}
	return groups
}

// gaps ends the report. A brief one gives only the first gap of each kind.
func (p *printer) gaps() {
	if len(p.Gaps) > 0 {
		p.heading("Gaps")
	}
	for _, group := range GroupGaps(p.Gaps) {
		if p.brief {
			first := group.Gaps[0].Text + parenthesis(andMore(group.Gaps))
			p.prose(2, 2, span{yellow, group.Title + ": "}, span{text: first})
			continue
		}
		p.line(2, span{yellow, group.Title + ":"})
		for _, gap := range group.Gaps {
			if gap.Count > 1 && !gap.sums {
				gap.Text += parenthesis(describe.Count(gap.Count, "time"))
			}
			p.prose(4, 2, span{}, span{text: gap.Text})
		}
	}
}

func andMore(gaps []Gap) string {
	total := 0
	for _, gap := range gaps {
		total += gap.Count
	}
	if total == 1 {
		return ""
	}
	return "and " + describe.Number(total-1) + " more"
}
