package disasm

import (
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// step applies one instruction to a state.
type step struct {
	*flow
	s  *state
	in *insn.Inst
}

func (e step) calls() bool { return e.in.Kind == insn.Call && !e.in.Inert }

// run reports whether the next instruction can run.
func (e step) run() bool {
	if e.isWatched() {
		e.observe()
	}
	flags := e.s.flags
	e.applyEffects()
	switch e.in.Kind {
	case insn.Call:
		return e.in.Inert || e.call()
	case insn.Branch:
		n := e.nodes[e.pc]
		n.flags = [2]Value{e.join(n.flags[0], e.s.flags[0]), e.join(n.flags[1], e.s.flags[1])}
		e.s.flags = flags
		e.jump(e.pc, e.in.Target, e.s) // One that leaves the function leads to its cold part.
		return true
	case insn.Jump:
		e.followJump()
		return false
	case insn.Return:
		e.fn.Pops = int(e.in.Pops)
		e.leave()
		return false
	}
	return !e.in.Stops()
}

// followJump tells a jump within the function from a tail call, which is made with the frame gone.
func (e step) followJump() {
	target, through := e.destination()
	to, exact := target.Exact()
	_, within := e.part(to)
	framed := e.s.regs[e.arch.SP] != Value{Base: Stack}
	direct, fromTable := exact && through == 0, target.Base == Constant && target.Vague
	switch {
	case direct && (within || framed) && e.stubSlot(to) == 0:
		e.jump(e.pc, to, e.s)
	case !exact && (framed || fromTable):
		e.atSwitch, e.switchPC = e.s.clone(), e.pc
	case e.call():
		e.leave()
	}
}

func (e step) leave() {
	e.fn.Result, e.fn.Returns = e.join(e.fn.Result, e.s.regs[e.arch.Result]), true
	if sp := e.s.regs[e.arch.SP]; sp.ID != 0 {
		e.fn.Unsure = true
	} else if sp.Offset != 0 {
		e.fn.Drift = int(sp.Offset)
	}
}

func (e step) applyEffects() {
	for i := range e.in.Effects {
		e.apply(&e.in.Effects[i])
	}
}

func (e step) apply(effect *insn.Effect) {
	dst, a, b := effect.Dst, effect.A, effect.B
	// Only a stack pointer that moves by steps shows whether the callees have popped what was expected of them.
	bySteps := effect.Op == insn.Add || effect.Op == insn.Subtract || effect.Op == insn.Adjust
	if dst.Class == insn.Register && dst.Reg == e.arch.SP && !bySteps {
		e.fn.Unsure = true
	}
	switch effect.Op {
	case insn.Move, insn.Save, insn.Restore, insn.Convert, insn.Page:
		e.write(dst, e.read(a))
	case insn.AddressOf:
		at := e.address(a)
		e.computes(at)
		if at.Loads == 0 && at.Base != Argument {
			e.note(at, Address, 0)
		}
		e.write(dst, at)
	case insn.Swap:
		x, y := e.read(dst), e.read(a)
		e.write(dst, y)
		e.write(a, x)
	case insn.Adjust:
		if dst.Reg == e.arch.SP {
			e.s.regs[dst.Reg] = e.read(dst).plus(a.Value) // Unlike a write, this never starts a new frame.
		} else {
			e.write(dst, e.read(dst).plus(a.Value))
		}
	case insn.Compare, insn.Examine:
		e.compare(a, b)
	case insn.Select:
		e.write(dst, e.join(e.read(a), e.read(b)))
	case insn.FromFlags:
		e.write(dst, e.mix(e.s.flags[0], e.s.flags[1]))
	case insn.Touch, insn.Divisor:
		e.read(a)
	case insn.Produce:
		e.write(dst, unknown)
	case insn.Spoil: // What the register held is still the best guess.
	case insn.Atomic:
		old := e.read(dst)
		e.result(effect, old.vague())
		e.write(b, old)
	case insn.Add:
		e.result(effect, e.sum(e.read(a), e.read(b)))
	case insn.Subtract:
		e.result(effect, e.difference(e.read(a), e.read(b)))
	default:
		e.result(effect, e.mix(e.read(a), e.read(b)))
	}
}

func (e step) compare(a, b insn.Operand) {
	x, y := e.read(a), e.read(b)
	e.s.flags = [2]Value{x, y}
	// A test for NULL does not show that an argument is a number.
	if nullTest := int(a.Size) == e.arch.WordSize && y == Number(0); !nullTest {
		e.computes(x)
		e.computes(y)
	}
	if from, loaded := x.Source(); loaded && b.Class == insn.Constant {
		e.note(from, Test, 0)
	}
}

// result writes the outcome of arithmetic.
func (e step) result(effect *insn.Effect, v Value) {
	e.computes(v)
	if effect.Flags {
		e.s.flags = [2]Value{v}
	}
	e.write(effect.Dst, v)
}

func (e step) address(o insn.Operand) Value {
	at := Number(0)
	if o.Thread {
		at = Value{Base: ThreadPointer}
	}
	if o.Reg != arch.NoReg {
		at = e.sum(at, e.s.regs[o.Reg])
	}
	at = e.wrap(at.plus(o.Value))
	if o.Scale == 0 {
		return at
	}
	index := e.s.regs[o.Index]
	e.computes(index)
	switch {
	case e.concrete && index.is(Constant):
		return e.wrap(at.plus(index.Offset * int64(o.Scale)))
	case o.Scale == 1:
		return e.sum(at, index)
	case e.mayBePointer(at):
		return at.vague()
	}
	return e.mix(at, index)
}

func (e step) read(o insn.Operand) Value {
	switch {
	case o.Class == insn.Register:
		return e.s.regs[o.Reg]
	case o.Class == insn.Vector && e.s.zero.has(o.Reg):
		return Number(0)
	case o.Class == insn.Constant:
		return e.wrap(Number(uint64(o.Value)))
	case o.Class == insn.Memory:
		at := e.address(o)
		v := e.load(at)
		if v.Loads > 0 {
			e.note(at, Read, 0)
		} else if !at.is(Stack) {
			e.note(v, Address, 0) // It comes from the GOT.
		}
		return v
	}
	return unknown
}

func (e step) write(o insn.Operand, v Value) {
	switch o.Class {
	case insn.Register:
		// Aligning the stack, or alloca, starts a frame at an unknown distance from the first.
		if o.Reg == e.arch.SP && !v.is(Stack) {
			v = Value{Base: Stack, ID: uint32(e.in.Next) | 1}
		}
		e.s.regs[o.Reg] = v
		e.s.fresh |= 1 << o.Reg
		e.fn.changes |= 1 << o.Reg
	case insn.Vector:
		e.computes(v)
		e.s.zero &^= 1 << o.Reg
		if v == Number(0) {
			e.s.zero |= 1 << o.Reg
		}
	case insn.Memory:
		e.store(e.address(o), v, 0)
	}
}

// load returns the word at an address.
func (e step) load(at Value) Value {
	switch {
	case at.is(Stack):
		if sl := e.s.slot(at); sl != nil {
			return sl.value
		}
		above := at.Offset - e.arch.Pushed()
		if n := len(e.arch.Args) + int(above)/e.arch.WordSize; at.ID == 0 && above >= 0 && n < firstPrivate {
			return Value{Base: Argument, ID: uint32(n)}
		}
	case at == Value{Base: ThreadPointer} && e.arch.TLSBelow:
		return at
	case at.is(Constant):
		if v, _, ok := e.program.Slot(uint64(at.Offset)); ok {
			return v
		}
	}
	if e.rank(at) == rankNumber && !e.concrete {
		return unknown
	}
	return at.deref()
}

func (e step) store(at, value Value, depth uint8) {
	if at.is(Stack) {
		e.s.setSlot(at, value)
	} else {
		e.noteStore(at, value, depth)
	}
}
