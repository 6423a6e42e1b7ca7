package diagnose

import (
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// pattern is a well-known kind of misuse, for which there is a better fix than that of its class.
type pattern uint8

const (
	noPattern pattern = iota
	neverAllocated
	viewOfClosedMapping
	freedByGoFinalizer
	membersInWrongOrder
	handleStillClosing
	referenceOverReleased
	callbackCollected
	objectCollected
	finalisedBeforeUser
	usedAfterFinalisation
	usedAfterEnvironment
)

func (p *process) patternOf(m *misuse, class string) pattern {
	outer := m.outermostShutdown()
	finalising := outer != nil && outer.Kind == trace.ShutdownInterpreter
	switch {
	case m.kind == trace.HarmNotAllocated:
		return neverAllocated
	case class != "used-after-shutdown" && class != "static-order":
	case m.kind == trace.HarmUnmapped && inInterpreter(m.culprit.Stack):
		return viewOfClosedMapping
	case inGoFinalizer(m.culprit.Stack):
		return freedByGoFinalizer
	case membersOutOfOrder(m) != nil:
		return membersInWrongOrder
	case p.stillClosing(m) != nil:
		return handleStillClosing
	case collected(m) && releasesReference(m.user.Stack):
		return referenceOverReleased
	case collected(m) && inCallback(m.user.Stack) && !finalising:
		return callbackCollected
	case collected(m) && !finalising:
		return objectCollected
	case finalising && m.user.Thread == m.culprit.Thread && m.user.Time <= outer.End:
		return finalisedBeforeUser
	case finalising:
		return usedAfterFinalisation
	case outer != nil && endsEnvironment(outer) && m.user.Time > outer.End:
		return usedAfterEnvironment
	}
	return noPattern
}

// outermostShutdown returns the outermost shutdown call that the culprit was in, or nil.
func (m *misuse) outermostShutdown() *timeline.ShutdownCall {
	c := m.shutdown
	for c != nil && c.Parent != nil {
		c = c.Parent
	}
	return c
}

func releasesReference(s *trace.Stack) bool {
	return oneOf("Py_DECREF", "_Py_DECREF", "Py_DecRef")(firstOf(allFrames(s)).frame.Function)
}
