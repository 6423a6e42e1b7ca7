package diagnose

import (
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// gapsByProcess returns the gaps of each pid. Those of 0 concern every process.
//
// Rules ask about gaps for each key and thread, so a trace that is all gaps would cost its square.
// Where there are many of one kind, neighbours are merged into a gap that covers them and the time
// between. That may hold back a finding which could have stood, but never lets one through.
func gapsByProcess(all []*trace.Gap) map[int][]*trace.Gap {
	const maxAlike = 64
	type likeness struct {
		pid    int
		kind   trace.GapKind
		module *trace.Module
	}
	alike := map[likeness][]*trace.Gap{}
	for _, g := range all {
		like := likeness{g.PID, g.Kind, g.Module}
		alike[like] = append(alike[like], g)
	}
	gaps := map[int][]*trace.Gap{}
	for like, list := range alike {
		for neighbours := range slices.Chunk(list, (len(list)+maxAlike-1)/maxAlike) {
			gaps[like.pid] = append(gaps[like.pid], cover(neighbours))
		}
	}
	return gaps
}

func cover(gaps []*trace.Gap) *trace.Gap {
	whole := *gaps[0]
	for _, g := range gaps {
		whole.Since = min(whole.Since, g.Since)
		whole.Time = max(whole.Time, g.Time)
	}
	return &whole
}

// gap reports whether any gap in the life of the process matches.
func (p *process) gap(match func(*trace.Gap) bool) bool {
	inLife := func(g *trace.Gap) bool { return g.Since <= p.End && match(g) }
	return slices.ContainsFunc(p.gaps[0], inLife) || slices.ContainsFunc(p.gaps[1], inLife)
}

// blind reports whether events since a time may be missing, so that the lack of one proves nothing.
func (p *process) blind(since time.Duration) bool {
	return p.gap(func(g *trace.Gap) bool {
		if g.Kind == trace.GapProbe {
			return g.Time >= p.Start
		}
		return (g.Kind == trace.GapLost || g.Kind == trace.GapLate) && g.Time > since
	})
}

// lostBetween reports whether events were lost in a stretch of time.
func (p *process) lostBetween(start, end time.Duration) bool {
	return p.gap(func(g *trace.Gap) bool { return g.Kind == trace.GapLost && g.Time >= start && g.Since <= end })
}
