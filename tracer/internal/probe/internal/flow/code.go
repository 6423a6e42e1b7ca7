// Package flow reads machine code the way a compiler's optimiser does: it follows
// a function's branches and tail jumps, and gives each register and stack slot a
// symbolic value at each instruction. It is internal to ortrace.
//
// Everything that depends on the instruction set is behind the machine interface.
package flow

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/arch"
)

const (
	// maxInstructions bounds one function with all that it jumps to.
	maxInstructions = 8192
	// maxCallDepth bounds the proof that a call never returns.
	maxCallDepth = 4
)

// Kind is what an instruction does to the flow of control.
type Kind uint8

// The kinds of instruction.
const (
	Plain Kind = iota
	Padding
	Call
	Jump
	Branch
	Return
	// Trap is an instruction that stops the program, or that could not be decoded.
	Trap
)

// Instruction is a decoded instruction.
type Instruction struct {
	Addr, Next uint64
	Kind       Kind
	// Target is the destination of a direct call, jump or branch, and 0 for an indirect one.
	Target uint64
	// Cheap marks what the kernel emulates under a uprobe, at a quarter of the cost of a single step.
	Cheap bool
	// Unsafe marks what a uprobe must not be placed on.
	Unsafe bool
	// Inert marks a call that only finds out its own address.
	Inert bool
	// table marks an indirect jump that may be a switch.
	table bool
	// detail belongs to the machine.
	detail any
}

// machine is the seam to an instruction set.
type machine interface {
	decode(addr uint64) *Instruction
	// enter returns the state at a function's entry.
	enter(f *Function) state
	// execute applies p to s, and notes in p what it calls, stores and tests.
	execute(f *Function, p *Point, s *state)
	// argument returns an argument of the call or tail jump at p, or nil.
	argument(p *Point, i int) *Value
	// stubSlot returns the GOT slot through which the PLT entry at addr jumps.
	stubSlot(addr uint64) (uint64, bool)
}

// Code reads the functions of one binary. It is not safe for concurrent use.
type Code struct {
	binary  *symbolize.Binary
	arch    *arch.Arch
	machine machine
	word    int64
	lo, hi  uint64

	instructions map[uint64]*Instruction
	functions    map[uint64]*Function
	returning    map[uint64]bool
}

// New returns a reader for b.
func New(b *symbolize.Binary) *Code {
	c := &Code{
		binary: b, arch: b.Arch(), word: int64(b.Arch().WordSize),
		instructions: map[uint64]*Instruction{}, functions: map[uint64]*Function{}, returning: map[uint64]bool{},
	}
	c.lo, c.hi = b.Extent()
	c.machine = &x86{c}
	return c
}

// At returns the instruction at addr.
func (c *Code) At(addr uint64) *Instruction {
	in := c.instructions[addr]
	if in == nil {
		in = c.machine.decode(addr)
		c.instructions[addr] = in
	}
	return in
}

// IsCode reports whether addr is in an executable segment.
func (c *Code) IsCode(addr uint64) bool {
	return slices.ContainsFunc(c.binary.Segments(), func(s symbolize.Segment) bool { return s.Exec && addr-s.Addr < s.FileSize })
}

// Extent returns the bounds of the function around addr, from the unwind table.
func (c *Code) Extent(addr uint64) (start, end uint64, ok bool) {
	return c.binary.Table().Extent(addr)
}

// Import returns the symbol that the PLT entry at addr stands for, or nothing.
func (c *Code) Import(addr uint64) string {
	slot, ok := c.machine.stubSlot(addr)
	if !ok {
		return ""
	}
	r, _ := c.binary.Relocation(slot)
	return r.Symbol
}

// Mentioning returns the functions whose bytes hold each of some 32-bit constants. It
// picks candidates for analysis out of a whole binary, and proves nothing about them.
func (c *Code) Mentioning(first uint32, others ...uint32) (functions []uint64) {
	encode := func(k uint32) []byte { return binary.LittleEndian.AppendUint32(nil, k) }
	for _, s := range c.binary.Segments() {
		text := c.binary.Code(s.Addr, int(s.FileSize))
		for from := 0; from < len(text); from++ {
			i := bytes.Index(text[from:], encode(first))
			if from += i; i < 0 {
				break
			}
			start, end, ok := c.Extent(s.Addr + uint64(from))
			if !ok || start < s.Addr || end-s.Addr > uint64(len(text)) {
				continue
			}
			body := text[start-s.Addr : end-s.Addr]
			if !slices.ContainsFunc(others, func(k uint32) bool { return !bytes.Contains(body, encode(k)) }) {
				functions = append(functions, start)
			}
			from = max(from, int(end-s.Addr)-1)
		}
	}
	return functions
}

// Sweep returns the instructions from start to end in the order of their addresses.
// Unlike Function it meets those that only an exception leads to.
func (c *Code) Sweep(start, end uint64) (all []*Instruction) {
	for addr := start; addr < end && len(all) < maxInstructions && c.IsCode(addr); addr = all[len(all)-1].Next {
		all = append(all, c.At(addr))
	}
	return all
}

// noReturn lists the imports that never return and that libraries commonly call.
var noReturn = []string{
	"abort", "exit", "_exit", "__assert_fail", "__stack_chk_fail", "__libc_fatal", "__fortify_fail", "__chk_fail",
	"_Unwind_Resume", "__cxa_throw", "__cxa_rethrow", "_ZSt9terminatev",
}

// returns reports whether the function at addr may return. In doubt it says so.
func (c *Code) returns(addr uint64, depth int) bool {
	if known, ok := c.returning[addr]; ok {
		return known
	}
	if depth == maxCallDepth {
		return true
	}
	c.returning[addr] = true
	if _, stub := c.machine.stubSlot(addr); stub {
		c.returning[addr] = !slices.Contains(noReturn, c.Import(addr))
		return c.returning[addr]
	}
	// A proof is short: what never returns reports an error or makes a system call.
	const budget = 48
	seen := map[uint64]bool{}
	for work := []uint64{addr}; len(work) > 0; {
		at := work[len(work)-1]
		if work = work[:len(work)-1]; seen[at] {
			continue
		}
		seen[at] = true
		in := c.At(at)
		if in.Kind == Return || in.Kind == Jump && in.Target == 0 || len(seen) > budget {
			return true
		}
		if in.Kind == Jump || in.Kind == Branch {
			work = append(work, in.Target)
		}
		if c.continues(in, depth+1) {
			work = append(work, in.Next)
		}
	}
	c.returning[addr] = false
	return false
}

// continues reports whether the next instruction may run after in.
func (c *Code) continues(in *Instruction, depth int) bool {
	switch in.Kind {
	case Jump, Return, Trap:
		return false
	case Call:
		if _, end, ok := c.Extent(in.Addr); ok {
			return in.Next < end
		}
		return in.Target == 0 || in.Target == in.Next || c.returns(in.Target, depth)
	default:
		return true
	}
}
