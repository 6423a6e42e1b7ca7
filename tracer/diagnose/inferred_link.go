package diagnose

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/trace"
)

// These links are for a crash whose data lies in nothing that a destructor is seen to harm. They start from the victim's side.

// dangling links a crash in a free block to the destructor that freed it, as that of a container frees the elements.
func (p *process) dangling() *link {
	for _, e := range evidenceOf[*trace.Dangling](p, p.victim.Thread) {
		for _, c := range slices.Backward(p.suspects()) {
			if e.Function != nil && codeOf(c.Function) == codeOf(e.Function) && c.Object.Addr == e.Object {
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
		if r.Handler == nil || r.Null != (r.Access&trace.AccessClear != 0) {
			continue
		}
		for _, c := range slices.Backward(p.suspects()) {
			if codeOf(c.Function) == codeOf(r.Handler) {
				return &link{culprit: c, data: r.Data, harm: freed, use: &trace.Use{}, score: leastScore, by: p.victim.Call, through: r.Function}
			}
		}
	}
	return nil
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
