package flow

import "slices"

// LoopExits returns the branches that end the loops around the call at p. It returns nothing
// if those loops make another call, which could take any time, or could end after each call.
func (p *Point) LoopExits() (exits []*Point) {
	onward := reached(p.block, func(b *block) []*block { return b.succs })
	back := reached(p.block, func(b *block) []*block { return b.preds })
	outside := func(b *block) bool { return !onward[b] || !back[b] }
	for _, b := range p.function.blocks {
		switch {
		case outside(b):
		case slices.ContainsFunc(b.points, func(q *Point) bool { return q != p && q.Kind == Call && !q.Inert }):
			return nil
		case slices.ContainsFunc(b.succs, outside):
			exits = append(exits, b.last())
		}
	}
	inner := reached(p.block, func(b *block) []*block {
		if slices.Contains(exits, b.last()) {
			return nil
		}
		return b.succs
	})
	if !inner[p.block] {
		return nil
	}
	return exits
}

// reached returns the blocks that one or more steps lead to.
func reached(from *block, step func(*block) []*block) map[*block]bool {
	seen := map[*block]bool{}
	for work := slices.Clone(step(from)); len(work) > 0; work = work[1:] {
		if b := work[0]; !seen[b] {
			seen[b], work = true, append(work, step(b)...)
		}
	}
	return seen
}

// Step is where a walk along a list decides on its next node.
type Step struct {
	// The walk goes on from Point to Node, unless that is 0.
	Point *Point
	Node  *Value
}

// ListWalk recognises a loop without inner branches that makes the call at p, before any other, for each
// node of a list. It returns the step to the first node, and the one that follows each call.
func (p *Point) ListWalk(node *Value) (first, next Step, ok bool) {
	b := p.block
	if before, _ := p.Before(); node.op != Merge || node.block != b || len(b.preds) != 2 || b.preds[1] != b || len(before) != p.index {
		return first, next, false
	}
	var steps [2]Step
	for i, pred := range b.preds {
		if pred.order < 0 {
			return first, next, false
		}
		// Padding runs only if there is a node, so it is the better place unless it cannot be probed.
		to := b
		if pred.last().Unsafe && len(pred.preds) == 1 && pred.preds[0].order >= 0 &&
			!slices.ContainsFunc(pred.points, func(q *Point) bool { return q.Kind != Padding }) {
			pred, to = pred.preds[0], pred
		}
		last := pred.last()
		if last.Kind != Padding && pred.taking(to) != (Test{Value: node.inputs[i]}) {
			return first, next, false
		}
		steps[i] = Step{last, node.inputs[i]}
	}
	return steps[0], steps[1], true
}
