package timeline

import (
	"bytes"
	"slices"
	"testing"

	"github.com/ortrace/ortrace/tracer/trace"
)

func TestOverlongTraceKeepsItsEnd(t *testing.T) {
	// Threads that never end cannot be folded. Each counts for several records.
	const threads = fullRecords/threadRecords + 2*endingEvents
	var file bytes.Buffer
	w := trace.NewWriter(&file)
	_ = w.Write(&trace.Exec{At: at(0, 1)}) // Close reports a failure.
	for i := range threads {
		_ = w.Write(&trace.ThreadCreate{At: at(1, 1), Child: 2 + i})
	}
	crash := trace.Outcome{Kind: trace.OutcomeSignal, Signal: 11}
	_ = w.Write(&trace.Capture{At: at(2, 1), Reason: trace.CaptureSignal, Signal: 11})
	_ = w.Write(&trace.ThreadCapture{At: at(2, 1)})
	_ = w.Write(&trace.End{At: at(3, 0), Outcome: crash})
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	tl, err := Decode(&file)
	if err != nil {
		t.Fatal(err)
	}
	holds(t, map[string]bool{
		"the crash is there":  tl.Outcome == crash && tl.Root().Final().Of(tl.Root().Main()) != nil && !tl.CutShort,
		"events were skipped": len(tl.Root().Threads) < threads,
		"a gap admits it":     slices.ContainsFunc(tl.Gaps, func(g *trace.Gap) bool { return g.Kind == trace.GapLost }),
		"all are counted":     tl.Counts.Threads == threads+1,
	})
}
