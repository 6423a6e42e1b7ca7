package diagnose

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Failure is a process that crashed, hung or was stopped by a sanitizer, as a rerun needs to know it.
type Failure struct {
	Process *timeline.Process
	// Origins are the cells that a crash came of.
	Origins []*trace.Origin
	// Account says who freed or wrote the memory that the process failed on, and who used it. It is
	// empty if that was not seen.
	Account string
	// Freed reports that this memory is a freed block, and Sanitized that a sanitizer ended the process.
	Freed, Sanitized bool
	// Signature is that of the free, if a run that stops there would tell more of it.
	Signature uint32

	// places are the functions and the destructor that it failed in.
	places []string
	// delayed marks a hang or a corrupt heap, which show far from their cause.
	delayed bool
	// size is that of the freed block.
	size uint64
}

// Failures returns the failures of a trace, the earliest process first.
func Failures(tl *timeline.Timeline) []Failure {
	var all []Failure
	for _, tp := range tl.Processes {
		if tp.Outcome.Kind == trace.OutcomeExit && tp.Outcome.Code == 0 {
			continue
		}
		p := newProcess(tp, nil)
		reports := p.sanitizerReports()
		f := Failure{Process: tp, Sanitized: len(reports) > 0 && reports[0].fatal}
		f.delayed = p.heapCorrupt() || p.Outcome.Kind == trace.OutcomeTimeout
		if p.victim == nil && !f.delayed && !f.Sanitized || p.passedDeathTest() {
			continue
		}
		if m := p.misuse(); m != nil {
			f.Account, f.Freed = account(p, m), m.isFree() && m.kind != trace.HarmUnmapped
			f.Signature, f.size = m.signature, m.size
		}
		if f.Sanitized {
			f.places = places(p.agents(reports[0].act), reports[0].act.Call)
		}
		if v := p.victim; v != nil {
			f.Origins = evidenceOf[*trace.Origin](p, v.Thread)
			f.places = append(f.places, places(p.failing(), v.Call)...)
			// One that crashes in libc may be in malloc, on a heap that was damaged earlier.
			f.delayed = f.delayed || under(v.Stack, oneOf("malloc", "free", "cfree", "realloc", "calloc", "__libc_malloc",
				"__libc_free"))
		}
		all = append(all, f)
	}
	return all
}

// places lists where a thread failed. That it was under main says nothing, unless it was in main itself.
func places(found []spot, running *timeline.Call) []string {
	places := []string{firstOf(found).name()}
	for _, s := range found {
		if s.frame.Function != "main" {
			places = append(places, s.name())
		}
	}
	places = append(places, stableCall(running))
	return slices.DeleteFunc(places, oneOf(""))
}

// Repeats reports whether a failure in a rerun can be taken for an earlier one: it is of the
// same program, and in one of the same functions, unless the earlier one showed far from its cause.
func (f *Failure) Repeats(earlier *Failure) bool {
	inSamePlace := slices.ContainsFunc(f.places, func(place string) bool { return slices.Contains(earlier.places, place) })
	return f.Process.Name() == earlier.Process.Name() && (earlier.delayed || inSamePlace)
}

// SameFree reports a failure in the same place as another, on a block of the same size.
func (f *Failure) SameFree(other *Failure) bool {
	return f.size == other.size && slices.Equal(f.places, other.places)
}
