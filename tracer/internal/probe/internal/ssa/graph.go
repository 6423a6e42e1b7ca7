package ssa

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/flow"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// block is a run of instructions that is entered only at its first and left only at its last.
type block struct {
	points       []*Point
	preds, succs []*block
	// order is the block's place in its function, and -1 for the block that stands for the caller.
	order   int
	in, out flow.State[*Value]
	// loops lists the places whose value changes along a loop that this block heads.
	loops []place
}

func (b *block) last() *Point           { return b.points[len(b.points)-1] }
func (b *block) isCaller() bool         { return b.order < 0 }
func (b *block) successors() []*block   { return b.succs }
func (b *block) predecessors() []*block { return b.preds }

// onlyPred returns the one block of the function that leads to b, or nil.
func (b *block) onlyPred() *block {
	if len(b.preds) != 1 || b.preds[0].isCaller() {
		return nil
	}
	return b.preds[0]
}

func (c *Code) graph(entry uint64) []*flow.Node {
	if c.graphs[entry] == nil {
		c.graphs[entry] = c.discover(entry, maxInstructions)
	}
	return c.graphs[entry]
}

// discover returns the instructions that entry leads to, itself first.
func (c *Code) discover(entry uint64, limit int) []*flow.Node {
	w := flow.Walk[any]{Decode: c.At, Limit: limit}
	w.Step = func(n *flow.Node, _ any) (onward, toTarget bool) {
		if n.Kind == insn.Branch {
			w.Jump(n, n.Next, nil) // Both ways start a block.
		}
		return n.Kind != insn.Branch && c.continues(n.Inst, 0), n.JumpsDirectly() && !c.isStub(n.Target)
	}
	w.Follow(nil, entry, nil)
	// The cases of a switch are whatever else its function holds.
	for i := 0; i < len(w.Nodes); i++ {
		jump := w.Nodes[i]
		if !jump.Switch {
			continue
		}
		start, end, _ := c.Extent(jump.Addr)
		for _, in := range c.sweep(start, end) {
			if !w.At(in.Addr).Reached && in.Kind != insn.Padding && !in.Stops() {
				w.Follow(jump, in.Addr, nil)
			}
		}
	}
	return w.Nodes
}

// continues is false for a call that does not come back.
func (c *Code) continues(in *insn.Inst, depth int) bool {
	if in.Kind != insn.Call {
		return true
	}
	if _, end, ok := c.Extent(in.Addr); ok {
		return in.Next < end
	}
	return in.Target == 0 || in.Inert || c.returns(in.Target, depth)
}

// returns reports whether the function at addr may return. In doubt it says so. The proof that
// one does not is short, since such a function only reports an error or makes a system call.
func (c *Code) returns(addr uint64, depth int) bool {
	const maxDepth, maxLength = 4, 48
	if answer, known := c.returning[addr]; known {
		return answer
	}
	if depth == maxDepth {
		return true
	}
	if r, isStub := c.stub(addr); isStub {
		return !arch.NeverReturns(r.Symbol)
	}
	c.returning[addr] = true
	leaves := false
	w := flow.Walk[any]{Decode: c.At, Limit: maxLength}
	w.Step = func(n *flow.Node, _ any) (onward, toTarget bool) {
		leaves = leaves || n.Kind == insn.Return || n.Kind == insn.Jump && n.Target == 0
		return !leaves && c.continues(n.Inst, depth+1), !leaves
	}
	w.Follow(nil, addr, nil)
	c.returning[addr] = leaves || w.Steps > maxLength
	return c.returning[addr]
}

// successors keeps a call that never returns from running into the block that
// happens to follow it, which would spoil what is known there.
func (c *Code) successors(n *flow.Node) []*flow.Node {
	if n.Kind != insn.Call || n.Target == 0 || len(n.Succs) == 0 {
		return n.Succs
	}
	after := n.Succs[0]
	for after.Kind == insn.Padding && after.Reached && !after.Landing {
		after = after.Succs[0]
	}
	if after.Landing && !c.returns(n.Target, 0) {
		return nil
	}
	return n.Succs
}

// connect cuts the instructions into blocks, each of which comes after all that lead to it except along a loop.
func (f *Function) connect(nodes []*flow.Node) {
	blocks := map[*flow.Node]*block{}
	points := make([]Point, 0, len(nodes))
	var visit func(n *flow.Node) *block
	visit = func(n *flow.Node) *block {
		if b := blocks[n]; b != nil {
			return b
		}
		b := &block{}
		blocks[n] = b
		next := []*flow.Node{n}
		for len(b.points) == 0 || len(next) == 1 && next[0].Reached && !next[0].Landing {
			n = next[0]
			points = append(points, Point{Inst: n.Inst, function: f, block: b, index: len(b.points)})
			b.points, next = append(b.points, &points[len(points)-1]), f.code.successors(n)
		}
		for _, to := range next {
			if to.Reached {
				succ := visit(to)
				b.succs, succ.preds = append(b.succs, succ), append(succ.preds, b)
			}
		}
		f.blocks = append(f.blocks, b)
		return b
	}
	entry := visit(nodes[0])
	entry.preds = append(entry.preds, &block{order: -1})
	slices.Reverse(f.blocks)
	for i, b := range f.blocks {
		b.order = i
		f.Points = append(f.Points, b.points...)
	}
	for _, b := range f.blocks {
		slices.SortFunc(b.preds, func(x, y *block) int { return cmp.Compare(x.order, y.order) })
	}
}
