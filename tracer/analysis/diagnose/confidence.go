package diagnose

import (
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A rule does not say how sure it is. It cites what its conclusion rests on, and the kinds of that
// evidence decide: a finding is proven if all of it was observed, and suspected if any of it was
// inferred. Both mistakes that a rule can make here err on the safe side. A draft that cites
// nothing is suspected, and so is one that cites a kind of evidence which observed does not know.

// judgement is evidence that is neither an event nor a reading: a likeness, or a guess at what would
// have happened next. Its text is for the reader of the rule.
type judgement string

// cite records what a draft's conclusion rests on: events of the trace, parts of the timeline, links
// and judgements. What only fills in the story, such as where a thread was started, needs no citing.
func (d *draft) cite(evidence ...any) *draft {
	d.cited = append(d.cited, evidence...)
	return d
}

func (d *draft) confidence() trace.Confidence {
	for _, evidence := range d.cited {
		if !observed(evidence) {
			return trace.Suspected
		}
	}
	if len(d.cited) == 0 {
		return trace.Suspected
	}
	return trace.Proven
}

// observed reports evidence that a probe or the kernel reported as it happened.
// All else was read from the program's code or memory, where the same bytes may mean something else.
func observed(evidence any) bool {
	switch e := evidence.(type) {
	case timeline.Act, timeline.Use, trace.Outcome, *trace.Signal:
		return true
	case *timeline.Call, *timeline.Exit, *timeline.Join, *timeline.Failure, *timeline.Unload, *timeline.Throw:
		return true
	case *trace.Harm, *trace.SanitizerReport:
		return true
	case *timeline.Signal, *timeline.ShutdownCall:
		return true
	case *timeline.Capture, *timeline.ThreadCapture:
		// These stand for the signal, the registers and the system call. The owner of a lock is a [lockOwner].
		return true
	case *timeline.Thread:
		return !e.Recovered
	case *timeline.Key:
		return !e.Recovered
	case *timeline.Registration:
		return !e.Recovered
	case *trace.Location:
		return !e.Guessed
	}
	return false
}

// lockOwner is the thread id that a lock's memory holds.
type lockOwner struct{ waiter *timeline.ThreadCapture }
