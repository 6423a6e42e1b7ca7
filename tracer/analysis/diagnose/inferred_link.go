package diagnose

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// These links are for a crash whose data lies in nothing that a destructor is seen to harm. They start from the victim's side.

// dangling links a crash in a free block to the destructor that freed it, as that of a container frees the elements.
func (p *process) dangling() *link {
	for _, e := range evidenceOf[*trace.Dangling](p, p.victim.Thread) {
		for _, c := range slices.Backward(p.suspects()) {
			if e.Function != nil && codeOf(c.Function) == codeOf(e.Function) && c.Object.Addr == e.Object && (e.Traced || p.underWay(c)) {
				return &link{culprit: c, data: c.Object, harm: freedBlock, use: &trace.Use{Frame: e.Frame}, score: leastScore, by: p.victim.Call, eliminated: !e.Traced}
			}
		}
	}
	return nil
}

// dispatched links a crash to a destructor that calls through pointers, as one does that runs a list of cleanups or
// deletes modules. The variable that the victim failed on must be as a function that is called in that way would leave it.
func (p *process) dispatched() *link {
	for _, r := range evidenceOf[*trace.Release](p, p.victim.Thread) {
		// A pointer that is left set shows nothing, unless its block is free.
		gone := r.Null && r.Access&trace.AccessClear != 0 || !r.Null && len(evidenceOf[*trace.Dangling](p, p.victim.Thread)) > 0
		if r.Handler == nil || !gone {
			continue
		}
		for _, c := range slices.Backward(p.suspects()) {
			if codeOf(c.Function) == codeOf(r.Handler) && p.underWay(c) {
				return &link{culprit: c, data: r.Data, harm: freed, use: &trace.Use{}, score: leastScore, by: p.victim.Call, through: r.Function}
			}
		}
	}
	return nil
}

// underWay reports that the teardown in which a destructor ran had not ended at the crash. A guess reaches no further back.
func (p *process) underWay(c *timeline.Call) bool {
	return c.Dlclose == nil || p.victim.Call != nil && p.victim.Call.Dlclose == c.Dlclose
}

// inferred is the sentence on a link whose culprit is a guess, with a space before it.
func (l *link) inferred() string {
	if l.eliminated {
		return " That is inferred: the block is free, and no other finished destructor fits."
	}
	if l.through == nil {
		return ""
	}
	return fmt.Sprintf(" The code that frees it, %s, is called through a pointer, so which handler called it is inferred.", placed(l.through))
}
