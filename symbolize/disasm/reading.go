package disasm

import (
	"github.com/ortrace/ortrace/symbolize/flow"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// reading is the walk through one function. Code that no known jump leads to is read last: the cases of a switch with
// the state at its jump, and an exception's landing pads with the state after some call.
type reading struct {
	*Reader
	walk flow.Walk[*machine]
	fn   Function
	// limit is the value of Reader.spent at which calls are no longer followed.
	limit int
	// parts are the function's own code and the cold parts that it has jumped to. end is that of the current one.
	parts []extent
	end   uint64
	refs  map[Ref]struct{}
	// conditions has the operands that each branch tests.
	conditions map[*flow.Node][2]Value
	// atSwitch is the state at the latest jump through a table, and afterCall that after the latest call.
	atSwitch, afterCall *machine

	// watch is the instruction whose Site is wanted. With after, it is the call that returns there.
	watch uint64
	after bool
	site  *Site
	// concrete reports that the numbers in registers are those of a real thread, and not of a loop's first turn.
	concrete bool
}

type extent struct{ start, end uint64 }

func (r *Reader) newReading(entry uint64, budget int) *reading {
	f := &reading{
		Reader: r, fn: Function{Entry: entry}, limit: r.spent + budget,
		refs: map[Ref]struct{}{}, conditions: map[*flow.Node][2]Value{},
	}
	f.walk = flow.Walk[*machine]{Limit: maxInstructions, Step: f.step, Clone: (*machine).clone, Join: (*machine).merge}
	f.walk.Decode = func(pc uint64) *insn.Inst { return new(r.decoder.Decode(r.code, pc)) }
	return f
}

func (f *reading) run() {
	before := f.spent
	f.active[f.fn.Entry] = true
	defer delete(f.active, f.fn.Entry)
	m := f.newMachine()
	m.Regs[f.arch.SP] = Value{Base: Stack}
	for i, reg := range f.arch.Args {
		m.Regs[reg] = Value{Base: Argument, ID: uint32(i)}
	}
	for i, reg := range f.arch.PrivateArgs {
		m.Regs[reg] = Value{Base: Argument, ID: uint32(firstPrivate + i)}
	}
	f.include(f.fn.Entry)
	f.walk.Follow(nil, f.fn.Entry, m)
	if f.atSwitch != nil {
		f.sweep(f.walk.At(f.atSwitch.in.Addr), f.atSwitch)
	}
	if f.afterCall != nil && f.site == nil {
		f.sweep(nil, f.afterCall)
	}
	if f.walk.Steps > maxInstructions {
		f.fn.Returns, f.fn.Unsure = true, true
	}
	f.fn.cost = f.spent - before
}

func (f *reading) part(pc uint64) (extent, bool) {
	for _, p := range f.parts {
		if p.start <= pc && pc < p.end {
			return p, true
		}
	}
	return extent{}, false
}

// include makes the code around pc a part of the function.
func (f *reading) include(pc uint64) {
	if _, known := f.part(pc); !known {
		start, end, ok := f.program.Extent(pc)
		if !ok {
			start, end = pc, pc+defaultExtent
		}
		f.parts = append(f.parts, extent{start, end})
	}
}

// sweep runs the code that has not been reached, as if a jump at from led to each piece of it.
func (f *reading) sweep(from *flow.Node, m *machine) {
	for i := 0; i < len(f.parts); i++ {
		for pc := f.parts[i].start; pc < f.parts[i].end && f.walk.Steps < maxInstructions; {
			n := f.walk.At(pc)
			if n.Kind == insn.Invalid {
				break
			}
			if !n.Reached {
				f.walk.Steps++
				if n.Kind != insn.Padding {
					f.walk.Follow(from, pc, m)
				}
			}
			pc = n.Next
		}
	}
}

func (f *reading) step(n *flow.Node, m *machine) (onward, toTarget bool) {
	f.spent++
	if n.Kind == insn.Invalid {
		f.fn.Returns, f.fn.Unsure = true, true
		return false, false
	}
	if n.Landing {
		part, _ := f.part(n.Addr)
		f.end = part.end
	}
	m.in = n.Inst
	if m.isWatched() {
		m.observe()
	}
	switch tested := m.Run(n.Inst).Of; {
	case n.Calls() && !m.call():
		return false, false
	case n.Kind == insn.Branch:
		old := f.conditions[n]
		f.conditions[n] = [2]Value{f.join(old[0], tested[0]), f.join(old[1], tested[1])}
		f.include(n.Target) // One that leaves the function leads to its cold part.
	case n.Kind == insn.Jump:
		m.followJump(n)
	case n.Kind == insn.Return:
		f.fn.Pops = int(n.Pops)
		m.leave()
	}
	return n.Next < f.end, n.Kind == insn.Branch
}

// followJump tells a jump within the function from a tail call, which is made with the frame gone.
func (m *machine) followJump(n *flow.Node) {
	target, through := m.destination()
	to, exact := target.Exact()
	_, within := m.part(to)
	framed := m.Regs[m.arch.SP] != Value{Base: Stack}
	direct, fromTable := exact && through == 0, target.Base == Constant && target.Vague
	switch {
	case direct && (within || framed) && m.stubSlot(to) == 0:
		m.include(to)
		m.walk.Jump(n, to, m)
	case !exact && (framed || fromTable):
		m.atSwitch = m.clone()
	case m.call():
		m.leave()
	}
}

func (m *machine) leave() {
	m.fn.Result, m.fn.Returns = m.join(m.fn.Result, m.Regs[m.arch.Result]), true
	if sp := m.Regs[m.arch.SP]; sp.ID != 0 {
		m.fn.Unsure = true
	} else if sp.Offset != 0 {
		m.fn.Drift = int(sp.Offset)
	}
}
