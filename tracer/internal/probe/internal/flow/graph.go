package flow

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// A function's graph is built in two steps. The first follows jumps and branches from the entry, and notes where they
// land. The second cuts the instructions into blocks at those places, and orders the blocks so that each comes after
// all that lead to it, except along a loop.

// graph is the result of the first step.
type graph struct {
	*Code
	limit int
	all   []*insn.Inst
	seen  map[uint64]bool
	// leaders are the addresses at which a block starts.
	leaders map[uint64]bool
	// next has the successors of each instruction that ends a block by itself.
	next map[uint64][]uint64
}

// block is a run of instructions that is entered only at its first and left only at its last.
type block struct {
	points       []*Point
	preds, succs []*block
	// order is the block's place in its function, and -1 for the block that stands for the caller.
	order   int
	in, out state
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

func (c *Code) discover(entry uint64, limit int) *graph {
	g := &graph{Code: c, limit: limit, seen: map[uint64]bool{}, leaders: map[uint64]bool{}, next: map[uint64][]uint64{}}
	g.follow(entry)
	// The cases of a switch are whatever else its function holds.
	for i := 0; i < len(g.all); i++ {
		jump := g.all[i]
		if !jump.Switch {
			continue
		}
		start, end, _ := c.Extent(jump.Addr)
		for _, in := range c.sweep(start, end) {
			if !g.seen[in.Addr] && in.Kind != insn.Padding && !in.Stops() {
				g.next[jump.Addr] = append(g.next[jump.Addr], in.Addr)
				g.follow(in.Addr)
			}
		}
	}
	return g
}

func (g *graph) follow(addr uint64) {
	g.leaders[addr] = true
	for !g.seen[addr] && len(g.all) < g.limit {
		in := g.At(addr)
		g.all, g.seen[addr] = append(g.all, in), true
		onward := g.continues(in, 0)
		if onward && in.Kind != insn.Branch {
			addr = in.Next
			continue
		}
		var next []uint64
		if onward {
			next = append(next, in.Next)
		}
		if jumpsDirectly(in) && !g.isStub(in.Target) {
			next = append(next, in.Target)
		}
		g.next[addr] = next
		for _, to := range slices.Backward(next) {
			g.follow(to)
		}
	}
}

func jumpsDirectly(in *insn.Inst) bool { return in.Kind != insn.Call && in.Target != 0 }

// continues reports whether the next instruction may run after in.
func (c *Code) continues(in *insn.Inst, depth int) bool {
	if in.Kind != insn.Call {
		return in.Kind != insn.Jump && in.Kind != insn.Return && !in.Stops()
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
	seen := map[uint64]bool{}
	for work := []uint64{addr}; len(work) > 0; {
		in := c.At(work[len(work)-1])
		work = work[:len(work)-1]
		if seen[in.Addr] {
			continue
		}
		seen[in.Addr] = true
		leaves := in.Kind == insn.Return || in.Kind == insn.Jump && in.Target == 0
		if leaves || len(seen) > maxLength {
			return true
		}
		if jumpsDirectly(in) {
			work = append(work, in.Target)
		}
		if c.continues(in, depth+1) {
			work = append(work, in.Next)
		}
	}
	c.returning[addr] = false
	return false
}

// cutDeadEnds stops the calls that never return from running into the block that
// happens to follow them, which would spoil what is known there.
func (g *graph) cutDeadEnds() {
	for _, in := range g.all {
		if in.Kind != insn.Call || in.Target == 0 {
			continue
		}
		after := g.At(in.Next)
		for after.Kind == insn.Padding && g.seen[after.Addr] && !g.leaders[after.Addr] {
			after = g.At(after.Next)
		}
		if g.leaders[after.Addr] && !g.returns(in.Target, 0) {
			g.next[in.Addr] = nil
		}
	}
}

// endsBlock reports whether a block ends with in, and where it goes on.
func (g *graph) endsBlock(in *insn.Inst) (next []uint64, ends bool) {
	if next, ok := g.next[in.Addr]; ok {
		return next, true
	}
	if g.leaders[in.Next] || !g.seen[in.Next] {
		return []uint64{in.Next}, true
	}
	return nil, false
}

// connect builds the blocks, in reverse postorder.
func (f *Function) connect(g *graph) {
	g.cutDeadEnds()
	blocks := map[uint64]*block{}
	points := make([]Point, 0, len(g.all))
	var visit func(addr uint64) *block
	visit = func(addr uint64) *block {
		if b := blocks[addr]; b != nil {
			return b
		}
		b := &block{}
		blocks[addr] = b
		var next []uint64
		for ends := false; !ends; addr = b.last().Next {
			points = append(points, Point{Inst: g.At(addr), function: f, block: b, index: len(b.points)})
			b.points = append(b.points, &points[len(points)-1])
			next, ends = g.endsBlock(b.last().Inst)
		}
		for _, to := range next {
			if g.seen[to] {
				succ := visit(to)
				b.succs, succ.preds = append(b.succs, succ), append(succ.preds, b)
			}
		}
		f.blocks = append(f.blocks, b)
		return b
	}
	entry := visit(f.Entry)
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
