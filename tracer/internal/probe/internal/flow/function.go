package flow

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// Function is the code that an entry point reaches without a call: its own, its
// cold parts, and the functions that it jumps to, short of a PLT entry.
type Function struct {
	Entry uint64
	// Points lists the instructions, each block after those that lead to it except along a loop.
	Points []*Point

	code   *Code
	blocks []*block
	values map[node]*Value
	bias   *Value
	start  state
	passes int
}

// Point is an instruction of a Function, with what is known just before it runs.
type Point struct {
	*Instruction
	// Callee is the destination of an indirect call or jump.
	Callee *Value
	// Stored is what the instruction writes at StoredAt, unless that is on the stack.
	Stored, StoredAt *Value
	// Made is what the instruction puts in a register or on the stack.
	Made *Value

	function *Function
	block    *block
	index    int
	state    state
	test     Test
}

// Test is the condition of a branch that is taken when Value equals Const, or when it does not.
type Test struct {
	Value *Value
	Const int64
	Equal bool
}

type block struct {
	points       []*Point
	preds, succs []*block
	order        int
	in, out      state
	// loops lists the places whose value changes along a loop that this block heads.
	loops []place
}

func (b *block) last() *Point { return b.points[len(b.points)-1] }

// Function analyses the code at entry.
func (c *Code) Function(entry uint64) *Function {
	if f := c.functions[entry]; f != nil {
		return f
	}
	c.functions[entry] = c.analyse(entry, maxInstructions)
	return c.functions[entry]
}

// Opening analyses only the instructions at entry that run once for each call, which is all that a probe on the entry needs.
func (c *Code) Opening(entry uint64) *Function {
	body := c.Body(entry)
	start, end, ok := c.Extent(entry)
	if !ok || start != entry || len(body) == 0 || c.functions[entry] != nil {
		return c.Function(entry)
	}
	for _, in := range body {
		if in.Kind != Call && in.Target > entry {
			end = min(end, in.Target)
		}
	}
	const enough = 16
	n := slices.IndexFunc(body, func(in *Instruction) bool { return in.Next >= end || in.Kind == Jump || in.Kind == Branch })
	return c.analyse(entry, min(max(n+1, 1), enough))
}

// Body returns the instructions of the function at entry. It leaves out other functions
// that it jumps to, unless there is no unwind table to tell where it ends.
func (c *Code) Body(entry uint64) []*Instruction {
	if _, end, ok := c.Extent(entry); ok {
		return c.Sweep(entry, end)
	}
	return c.Reach(entry)
}

func (c *Code) analyse(entry uint64, limit int) *Function {
	f := &Function{Entry: entry, code: c}
	f.connect(f.discover(limit))
	f.values = make(map[node]*Value, len(f.Points)*3/2)
	f.bias = f.intern(node{op: Bias})
	if c.lo != 0 && c.binary.Soname() == "" {
		// A program that is not position-independent has addresses as plain constants.
		f.bias = f.Const(0)
	}
	f.start = c.machine.enter(f)
	for f.evaluate() {
	}
	return f
}

// Reach returns the instructions of the Function at entry, in no order and at a fraction of the cost.
func (c *Code) Reach(entry uint64) []*Instruction {
	f := Function{Entry: entry, code: c}
	return f.discover(maxInstructions).all
}

// Exits returns the instructions by which the function at entry is left: its returns, and its jumps through a pointer
// or to another binary. It follows the jumps to functions of this binary, even those that go by way of the PLT.
func (c *Code) Exits(entry uint64) (exits []*Instruction) {
	const maxFunctions = 8
	seen := map[uint64]bool{}
	for work := []uint64{entry}; len(work) > 0 && len(work) <= maxFunctions; work = work[1:] {
		for _, in := range c.Reach(work[0]) {
			if seen[in.Addr] || in.Unsafe || in.Kind != Return && in.Kind != Jump || in.table {
				continue
			}
			seen[in.Addr] = true
			if in.Target == 0 {
				exits = append(exits, in)
			} else if slot, stub := c.machine.stubSlot(in.Target); stub {
				if r, _ := c.binary.Relocation(slot); r.Defined {
					work = append(work, r.Value)
				} else {
					exits = append(exits, in)
				}
			}
		}
	}
	return exits
}

type graph struct {
	all     []*Instruction
	seen    map[uint64]bool
	leaders map[uint64]bool
	// next overrides the successors of a call, and gives those of a jump.
	next map[uint64][]uint64
}

func (f *Function) discover(limit int) *graph {
	c := f.code
	g := &graph{seen: map[uint64]bool{}, leaders: map[uint64]bool{}, next: map[uint64][]uint64{}}
	follow := func(root uint64) {
		g.leaders[root] = true
		for work := []uint64{root}; len(work) > 0; {
			addr := work[len(work)-1]
			for work = work[:len(work)-1]; !g.seen[addr] && len(g.all) < limit; {
				in := c.At(addr)
				g.all, g.seen[addr] = append(g.all, in), true
				onward := c.continues(in, 0)
				if onward && in.Kind != Branch {
					addr = in.Next
					continue
				}
				var next []uint64
				if onward {
					next = append(next, in.Next)
				}
				if in.Kind != Call && in.Target != 0 {
					if _, stub := c.machine.stubSlot(in.Target); !stub {
						next = append(next, in.Target)
					}
				}
				for _, to := range next {
					g.leaders[to] = true
				}
				g.next[addr], work = next, append(work, next...)
			}
		}
	}
	follow(f.Entry)
	// The cases of a switch are whatever else its function holds.
	for i := 0; i < len(g.all); i++ {
		if jump := g.all[i]; jump.table {
			start, end, _ := c.Extent(jump.Addr)
			for _, in := range c.Sweep(start, end) {
				if !g.seen[in.Addr] && in.Kind != Padding && in.Kind != Trap {
					g.next[jump.Addr] = append(g.next[jump.Addr], in.Addr)
					follow(in.Addr)
				}
			}
		}
	}
	return g
}

// cutDeadEnds stops the calls that never return from running into the block that
// happens to follow them, which would spoil what is known there.
func (f *Function) cutDeadEnds(g *graph) {
	for _, in := range g.all {
		if in.Kind != Call || in.Target == 0 {
			continue
		}
		after := f.code.At(in.Next)
		for after.Kind == Padding && g.seen[after.Addr] && !g.leaders[after.Addr] {
			after = f.code.At(after.Next)
		}
		if g.leaders[after.Addr] && !f.code.returns(in.Target, 0) {
			g.next[in.Addr] = nil
		}
	}
}

// connect builds the blocks, in reverse postorder.
func (f *Function) connect(g *graph) {
	f.cutDeadEnds(g)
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
		for ends := false; !ends; {
			in := f.code.At(addr)
			points = append(points, Point{Instruction: in, function: f, block: b, index: len(b.points)})
			b.points = append(b.points, &points[len(points)-1])
			if next, ends = g.next[addr]; !ends && (g.leaders[in.Next] || !g.seen[in.Next]) {
				next, ends = []uint64{in.Next}, true
			}
			addr = in.Next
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
	slices.Reverse(f.blocks)
	for i, b := range f.blocks {
		b.order = i
		f.Points = append(f.Points, b.points...)
	}
	entry.preds = append(entry.preds, &block{order: -1})
	for _, b := range f.blocks {
		slices.SortFunc(b.preds, func(x, y *block) int { return cmp.Compare(x.order, y.order) })
	}
}

// evaluate runs through every block once, assuming that a loop changes only the places
// that it is known to change. It reports whether it has learnt of more, and has to run again.
func (f *Function) evaluate() (again bool) {
	f.blocks[0].preds[0].out = f.start
	var merges []*Value
	for _, b := range f.blocks {
		b.in = b.preds[0].out
		if len(b.preds) > 1 {
			merges = f.merge(b, merges)
		}
		s := b.in
		for _, p := range b.points {
			p.state, p.Stored, p.StoredAt, p.Made = s, nil, nil, nil
			f.code.machine.execute(f, p, &s)
		}
		b.out = s
	}
	for _, b := range f.blocks {
		for _, pred := range b.preds {
			if pred.order < b.order {
				continue
			}
			for at, v := range b.in.places() {
				if pred.out.get(at) != v && !slices.Contains(b.loops, at) {
					b.loops, again = append(b.loops, at), true
				}
			}
		}
	}
	for _, m := range merges {
		m.inputs = m.inputs[:0]
		for _, pred := range m.block.preds {
			m.inputs = append(m.inputs, cmp.Or(pred.out.get(place{arch.Reg(m.k), m.terms[0].value}), f.derived(Mixed, m.at, 0, nil, nil)))
		}
	}
	// The cap is for code that is not a compiler's, in which the stack's places can change for ever.
	const maxPasses = 16
	f.passes++
	return again && f.passes < maxPasses
}

func (f *Function) merge(b *block, merges []*Value) []*Value {
	first := b.in
	b.in.slots, b.in.flags = make([]slot, 0, len(first.slots)), Test{}
	for at, v := range first.places() {
		differs, lost := slices.Contains(b.loops, at), false
		for _, pred := range b.preds[1:] {
			if pred.order < b.order {
				other := pred.out.get(at)
				differs, lost = differs || other != v, lost || other == nil
			}
		}
		if lost {
			continue
		}
		if differs {
			v = f.derived(Merge, b.points[0].Addr, int64(at.reg), at.slot, nil)
			v.block, merges = b, append(merges, v)
		}
		if at.slot == nil {
			b.in.regs[at.reg] = v
		} else {
			b.in.slots = append(b.in.slots, slot{at.slot, v})
		}
	}
	return merges
}

// Arg returns one of the function's first six arguments.
func (f *Function) Arg(i int) *Value {
	return f.code.machine.argument(&Point{Instruction: &Instruction{Kind: Jump}, function: f, state: f.start}, i)
}

// ReturnAddress returns the address to which the function returns.
func (f *Function) ReturnAddress() *Value { return f.start.returnAddress }

// Arg returns an argument of the call or tail jump at p, or nil if nothing was put there.
func (p *Point) Arg(i int) *Value { return p.function.code.machine.argument(p, i) }

// Register returns the value of a register.
func (p *Point) Register(reg arch.Reg) *Value { return p.state.regs[reg] }

// Function returns the function that p belongs to.
func (p *Point) Function() *Function { return p.function }

// Leaves reports whether p is a jump with the stack as it was at the entry, as a tail call is.
func (p *Point) Leaves() bool {
	sp := p.function.code.arch.SP
	return p.Kind == Jump && p.state.regs[sp] == p.function.start.regs[sp]
}

// Onward returns p and the points that run exactly as often, up to the next call or branch.
func (p *Point) Onward() []*Point {
	run := p.block.points[p.index:]
	if i := slices.IndexFunc(run, func(q *Point) bool { return q.Kind == Call && !q.Inert }); i >= 0 {
		return run[:i+1]
	}
	return run
}

// Before returns the points that run exactly as often as p and lead to it without a call, nearest first.
// If only a branch leads to them, that is the last, and skips is the test on which it avoids p.
func (p *Point) Before() (run []*Point, skips Test) {
	for _, q := range slices.Backward(p.block.points[:p.index]) {
		if q.Kind == Call {
			return run, Test{}
		}
		run = append(run, q)
	}
	if preds := p.block.preds; len(preds) == 1 && preds[0].order >= 0 {
		if test := preds[0].taking(p.block); test.Value != nil {
			test.Equal = !test.Equal
			return append(run, preds[0].last()), test
		}
	}
	return run, Test{}
}

// After returns the point to which the call at p returns, or nil, and whether other paths lead there too.
func (p *Point) After() (after *Point, shared bool) {
	switch b := p.block; {
	case p.Kind != Call:
		return nil, false
	case p != b.last():
		return b.points[p.index+1], false
	case len(b.succs) == 1:
		return b.succs[0].points[0], len(b.succs[0].preds) > 1
	default:
		return nil, false
	}
}

// Within returns the points that the entry reaches without passing one that stop accepts. Those are included.
func (f *Function) Within(stop func(*Point) bool) (points []*Point) {
	seen := map[*block]bool{}
	for work := f.blocks[:1:1]; len(work) > 0; work = work[1:] {
		if b := work[0]; !seen[b] {
			seen[b], points = true, append(points, b.points...)
			if !stop(b.last()) {
				work = append(work, b.succs...)
			}
		}
	}
	return points
}

// taking returns the test that holds when b goes on to succ, if there is one.
func (b *block) taking(succ *block) Test {
	p := b.last()
	if p.Kind != Branch || p.Target == p.Next {
		return Test{}
	}
	test := p.test
	if succ.points[0].Addr != p.Target {
		test.Equal = !test.Equal
	}
	return test
}
