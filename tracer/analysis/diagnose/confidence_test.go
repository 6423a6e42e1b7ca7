package diagnose

import (
	"testing"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

func TestConfidenceFollowsFromTheEvidence(t *testing.T) {
	call := &timeline.Call{}
	for name, c := range map[string]struct {
		cited []any
		want  trace.Confidence
	}{
		"events":          {[]any{call, &timeline.Key{}, &trace.Location{}}, trace.Proven},
		"nothing":         {nil, trace.Suspected},
		"code":            {[]any{call, &trace.Use{}}, trace.Suspected},
		"memory":          {[]any{lockOwner{}, call}, trace.Suspected},
		"a recovered key": {[]any{call, &timeline.Key{Recovered: true}}, trace.Suspected},
		"a scanned frame": {[]any{call, &trace.Location{Guessed: true}}, trace.Suspected},
		"a judgement":     {[]any{call, judgement("it looks so")}, trace.Suspected},
	} {
		if got := newDraft(nil).cite(c.cited...).confidence(); got != c.want {
			t.Errorf("citing %s gives %v, want %v", name, got, c.want)
		}
	}
}
