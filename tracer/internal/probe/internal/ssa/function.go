package ssa

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/flow"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// Function is the code that an entry point reaches without a call: its own, its
// cold parts, and the functions that it jumps to, short of a PLT entry.
type Function struct {
	Entry uint64
	// Points lists the instructions, each block after those that lead to it except along a loop.
	Points []*Point

	code          *Code
	arch          *arch.Arch
	blocks        []*block
	values        map[node]*Value
	zero, bias    *Value
	start         flow.State[*Value]
	returnAddress *Value
}

// Point is an instruction of a Function, with what is known just before it runs.
type Point struct {
	*insn.Inst
	// Callee is the destination of an indirect call or jump.
	Callee *Value
	// Stored is what the instruction writes at StoredAt, unless that is on the stack. Of a pair it is the first.
	Stored, StoredAt *Value
	// Made is what the instruction puts in a register or on the stack.
	Made *Value

	function *Function
	block    *block
	index    int
	state    flow.State[*Value]
	test     Test
}

// Test is the condition of a branch that is taken when Value equals Const, or when it does not.
type Test struct {
	Value *Value
	Const int64
	Equal bool
}

// Function analyses the code at entry.
func (c *Code) Function(entry uint64) *Function {
	if c.functions[entry] == nil {
		c.functions[entry] = c.analyse(c.graph(entry))
	}
	return c.functions[entry]
}

// Opening analyses only the instructions at entry that run once for each call, which is all that a probe there needs.
func (c *Code) Opening(entry uint64) *Function {
	start, end, ok := c.Extent(entry)
	if !ok || start != entry || c.functions[entry] != nil {
		return c.Function(entry)
	}
	body := c.sweep(start, end)
	for _, in := range body {
		if in.JumpsDirectly() && in.Target > entry {
			end = min(end, in.Target)
		}
	}
	const enough = 16
	last := slices.IndexFunc(body, func(in *insn.Inst) bool {
		return in.Next >= end || in.Kind == insn.Jump || in.Kind == insn.Branch
	})
	return c.analyse(c.discover(entry, min(max(last+1, 1), enough)))
}

// Arg returns one of the function's first six arguments.
func (f *Function) Arg(i int) *Value { return f.argument(&f.start, i, f.arch.Pushed()) }

// Arg returns an argument of the call or tail jump at p, or nil if nothing was put there.
func (p *Point) Arg(i int) *Value {
	if p.Kind == insn.Call {
		return p.function.argument(&p.state, i, 0)
	}
	return p.function.argument(&p.state, i, p.function.arch.Pushed())
}

// argument is told how much of the stack a return address has taken so far.
func (f *Function) argument(s *flow.State[*Value], i int, pushed int64) *Value {
	if i < len(f.arch.Args) {
		return s.Regs[f.arch.Args[i]]
	}
	return place{slot: f.Plus(s.Regs[f.arch.SP], pushed+f.arch.StackArg(i))}.in(s)
}

// ReturnAddress returns the address to which the function returns.
func (f *Function) ReturnAddress() *Value { return f.returnAddress }

// ReturnAddress returns the same for a point at which the function is left.
func (p *Point) ReturnAddress() *Value {
	f := p.function
	if f.arch.Link != arch.NoReg {
		return p.Register(f.arch.Link)
	}
	return f.Word(p.Register(f.arch.SP), 0)
}

// Register returns the value of a register.
func (p *Point) Register(reg arch.Reg) *Value { return p.state.Regs[reg] }

// Function returns the function that p belongs to.
func (p *Point) Function() *Function { return p.function }

// Leaves reports whether p is a jump with the stack as it was at the entry, as a tail call is.
func (p *Point) Leaves() bool {
	sp := p.function.arch.SP
	return p.Kind == insn.Jump && p.state.Regs[sp] == p.function.start.Regs[sp]
}

// Onward returns p and the points that run exactly as often, up to the next call or branch.
func (p *Point) Onward() []*Point {
	run := p.block.points[p.index:]
	if i := slices.IndexFunc(run, (*Point).Calls); i >= 0 {
		return run[:i+1]
	}
	return run
}

// Before returns p and the points that run exactly as often and lead to it without a call, nearest first.
func (p *Point) Before() []*Point {
	run := []*Point{p}
	for i := p.index - 1; i >= 0 && p.block.points[i].Kind != insn.Call; i-- {
		run = append(run, p.block.points[i])
	}
	return run
}

// SkippedIfZero returns the branch that is the only way to the points Before p, if it avoids them just when v is 0.
func (p *Point) SkippedIfZero(v *Value) (branch *Point, ok bool) {
	pred := p.block.onlyPred()
	if pred == nil || len(p.Before()) <= p.index {
		return nil, false
	}
	return pred.last(), pred.taking(p.block) == Test{Value: v}
}

// After returns the point to which the call at p returns, or nil, and whether other paths lead there too.
func (p *Point) After() (after *Point, shared bool) {
	switch b := p.block; {
	case p.Kind != insn.Call:
	case p != b.last():
		return b.points[p.index+1], false
	case len(b.succs) == 1:
		return b.succs[0].points[0], len(b.succs[0].preds) > 1
	}
	return nil, false
}

// Within returns the points that the entry reaches without passing one that stop accepts. Those are included.
func (f *Function) Within(stop func(*Point) bool) (points []*Point) {
	flow.Reachable(f.blocks[:1], func(b *block) []*block {
		points = append(points, b.points...)
		if stop(b.last()) {
			return nil
		}
		return b.succs
	})
	return points
}

// taking returns the test that holds when b goes on to succ, if there is one.
func (b *block) taking(succ *block) Test {
	p := b.last()
	if p.Kind != insn.Branch || p.Target == p.Next {
		return Test{}
	}
	test := p.test
	if succ.points[0].Addr != p.Target {
		test.Equal = !test.Equal
	}
	return test
}
