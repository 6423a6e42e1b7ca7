package diagnose

import (
	"testing"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

func TestOldGapHoldsAFindingBack(t *testing.T) {
	for _, lost := range []bool{false, true} {
		s := newStory()
		for range manyThreads {
			s.finish(s.spawn(s.fn(s.app, "work")))
		}
		if lost {
			s.gap(trace.GapLost)
		}
		for range 1000 {
			s.gap(trace.GapDetail)
		}
		if lost {
			s.wantNothing(t)
		} else {
			s.want(t, "warning thread-leak")
		}
	}
}

func TestMergedGapsCoverEveryGap(t *testing.T) {
	s := newStory()
	var all []*trace.Gap
	for range 1000 {
		at := s.at(0)
		all = append(all, &trace.Gap{At: at, Since: at.Time - 1})
	}
	merged := gapsByProcess(all)[s.main]
	if len(merged) > 100 {
		t.Errorf("%d gaps are left", len(merged))
	}
	p := &process{gaps: [2][]*trace.Gap{merged}, Process: &timeline.Process{End: s.now}}
	for _, g := range all {
		if !p.lostBetween(g.Since, g.Time) {
			t.Fatalf("the gap at %v is gone", g.Time)
		}
	}
}
