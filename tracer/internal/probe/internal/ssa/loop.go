package ssa

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/flow"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// LoopExits returns the branches that end the loops around the call at p. It returns nothing
// if those loops make another call, which could take any time, or could end after each call.
func (p *Point) LoopExits() (exits []*Point) {
	onward := flow.Reachable(p.block.succs, (*block).successors)
	back := flow.Reachable(p.block.preds, (*block).predecessors)
	outside := func(b *block) bool { return !onward[b] || !back[b] }
	for _, b := range p.function.blocks {
		switch {
		case outside(b):
		case slices.ContainsFunc(b.points, func(q *Point) bool { return q != p && q.Calls() }):
			return nil
		case slices.ContainsFunc(b.succs, outside):
			exits = append(exits, b.last())
		}
	}
	avoidingExits := func(b *block) []*block {
		if slices.Contains(exits, b.last()) {
			return nil
		}
		return b.succs
	}
	if !flow.Reachable(avoidingExits(p.block), avoidingExits)[p.block] {
		return nil
	}
	return exits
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
	loopsAlone := len(b.preds) == 2 && b.preds[1] == b && !b.preds[0].isCaller()
	if !loopsAlone || node.block != b || len(p.Before()) <= p.index {
		return first, next, false
	}
	first, entered := b.stepFrom(b.preds[0], node.inputs[0])
	next, repeated := b.stepFrom(b, node.inputs[1])
	return first, next, entered && repeated
}

// stepFrom returns the end of pred, if that goes on to b just when node is not 0.
func (b *block) stepFrom(pred *block, node *Value) (Step, bool) {
	// Padding runs only if there is a node, so it is the better place unless it cannot be probed.
	onlyPads := !slices.ContainsFunc(pred.points, func(q *Point) bool { return q.Kind != insn.Padding })
	if onlyPads && pred.last().Unsafe && pred.onlyPred() != nil {
		b, pred = pred, pred.onlyPred()
	}
	return Step{pred.last(), node}, pred.last().Kind == insn.Padding || pred.taking(b) == Test{Value: node}
}
