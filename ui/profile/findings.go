package profile

import (
	"fmt"
	"slices"

	pprof "github.com/google/pprof/profile"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
)

// The indexes of a sample's values.
const (
	wallValue = iota
	teardownValue
	eventsValue
	findingsValue
	criticalValue
)

func headline(f trace.Finding) string {
	s := fmt.Sprintf("%s: %s [%s]", f.Severity, f.Title, f.Class)
	if f.Confidence == trace.Suspected {
		s += " (suspected)"
	}
	return s
}

// findingSamples returns a sample for each step of an error or a warning, and for each crash that none explains.
// A crash takes no time, so no other sample type shows one.
func (b *builder) findingSamples(tl *timeline.Timeline, findings []trace.Finding) []*pprof.Sample {
	var samples []*pprof.Sample
	add := func(parent *node, stack *trace.Stack) {
		samples = append(samples, &pprof.Sample{
			Location: b.tree.stack(parent, stack).locations(),
			Value:    []int64{findingsValue: 1, criticalValue: 0},
			Label:    map[string][]string{"kind": {"finding"}},
		})
	}
	for _, f := range findings {
		if f.Severity == trace.SeverityNote {
			continue
		}
		for i, s := range f.Evidence {
			add(b.tree.named(b.tree.named(nil, headline(f)), fmt.Sprintf("%d) %s: %s", i+1, s.Thread, s.Text)), s.Stack)
		}
	}
	for _, p := range tl.Processes {
		c := p.Final()
		if stopping.Crashed(c) && c.Of(c.Thread) != nil && !stopping.Explained(p, findings) {
			death := b.tree.named(b.processNode(p), describe.Thread(c.Thread)+" took "+trace.SignalName(c.Signal))
			add(death, c.Of(c.Thread).Stack)
		}
	}
	return samples
}

// Telling returns the sample type that says most about a whole trace.
func Telling(p *pprof.Profile) string {
	for _, value := range []int{findingsValue, teardownValue} {
		if name := p.SampleType[value].Type; Has(p, name) {
			return name
		}
	}
	return p.SampleType[wallValue].Type
}

// Has reports whether any sample has a value of a type.
func Has(p *pprof.Profile, sampleType string) bool {
	i := slices.IndexFunc(p.SampleType, func(t *pprof.ValueType) bool { return t.Type == sampleType })
	return i >= 0 && slices.ContainsFunc(p.Sample, func(s *pprof.Sample) bool { return s.Value[i] != 0 })
}
