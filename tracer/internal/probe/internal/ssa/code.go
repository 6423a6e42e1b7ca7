// Package ssa reads machine code the way a compiler's optimiser does: it follows a function's branches and tail
// jumps, and gives each register and stack slot a symbolic value at each instruction. A value holds on every path, so
// a probe can fetch by it. Addresses are those of the file. The package is internal to ortrace.
package ssa

import (
	"debug/elf"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/flow"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// maxInstructions bounds one function with all that it jumps to.
const maxInstructions = 8192

// Code reads the functions of one binary. It is not safe for concurrent use.
type Code struct {
	binary  *symbolize.Binary
	arch    *arch.Arch
	decoder insn.Decoder
	text    insn.Code
	// lo and hi bound the binary, and lastStart and lastEnd the function that Extent last found.
	lo, hi, lastStart, lastEnd uint64

	instructions map[uint64]*insn.Inst
	graphs       map[uint64][]*flow.Node
	functions    map[uint64]*Function
	returning    map[uint64]bool
}

// New returns a reader for b.
func New(b *symbolize.Binary) *Code {
	c := &Code{
		binary: b, arch: b.Arch(), decoder: insn.For(b.Arch()), text: b.Code,
		instructions: map[uint64]*insn.Inst{}, graphs: map[uint64][]*flow.Node{},
		functions: map[uint64]*Function{}, returning: map[uint64]bool{},
	}
	c.lo, c.hi = b.Extent()
	return c
}

// At returns the instruction at addr.
func (c *Code) At(addr uint64) *insn.Inst {
	if c.instructions[addr] == nil {
		c.instructions[addr] = new(c.decoder.Decode(c.text, addr))
	}
	return c.instructions[addr]
}

// IsCode reports whether addr is in an executable segment.
func (c *Code) IsCode(addr uint64) bool { return len(c.text(addr, 1)) > 0 }

// Extent returns the bounds of the function around addr, from the unwind table.
func (c *Code) Extent(addr uint64) (start, end uint64, ok bool) {
	// This is asked at every call, so mostly about the same function as last time.
	if addr < c.lastStart || addr >= c.lastEnd {
		c.lastStart, c.lastEnd, _ = c.binary.Table().Extent(addr)
	}
	return c.lastStart, c.lastEnd, c.lastEnd != 0
}

// stub returns the relocation of the GOT entry through which the PLT entry at addr jumps, if there is one at addr.
func (c *Code) stub(addr uint64) (symbolize.Relocation, bool) {
	entry, ok := c.decoder.Stub(c.text, addr)
	if !ok {
		return symbolize.Relocation{}, false
	}
	slot := uint64(entry.Value)
	if entry.Reg != arch.NoReg {
		got, _ := c.binary.DynamicTag(elf.DT_PLTGOT)
		slot += got
	}
	r, _ := c.binary.Relocation(slot)
	return r, true
}

// isStub is the part of stub that needs no relocations, which take time to read.
func (c *Code) isStub(addr uint64) bool {
	_, ok := c.decoder.Stub(c.text, addr)
	return ok
}

// Import returns the symbol that the PLT entry at addr stands for, or nothing.
func (c *Code) Import(addr uint64) string {
	r, _ := c.stub(addr)
	return r.Symbol
}

// Mentioning returns the functions that seem to use each of two offsets. It picks
// candidates for analysis out of a whole binary, and proves nothing about them.
func (c *Code) Mentioning(first, second uint32) (functions []uint64) {
	for _, s := range c.binary.Segments() {
		for from := s.Addr; ; {
			i := c.decoder.IndexOffset(c.text(from, int(s.Addr+s.FileSize-from)), first)
			if i < 0 {
				break
			}
			start, end, ok := c.Extent(from + uint64(i))
			if ok && c.decoder.IndexOffset(c.text(start, int(end-start)), second) >= 0 {
				functions = append(functions, start)
			}
			from = min(max(from+uint64(i)+1, end), s.Addr+s.FileSize)
		}
	}
	return functions
}

// sweep returns the instructions from start to end in the order of their addresses.
func (c *Code) sweep(start, end uint64) (all []*insn.Inst) {
	for addr := start; addr < end && len(all) < maxInstructions && c.IsCode(addr); addr = all[len(all)-1].Next {
		all = append(all, c.At(addr))
	}
	return all
}

// Body returns the instructions of the function at entry, with those that only an exception leads to. It leaves
// out other functions that it jumps to, unless there is no unwind table to tell where it ends.
func (c *Code) Body(entry uint64) []*insn.Inst {
	if _, end, ok := c.Extent(entry); ok {
		return c.sweep(entry, end)
	}
	return c.Reach(entry)
}

// Reach returns the instructions of the Function at entry, in no order and at a fraction of the cost.
func (c *Code) Reach(entry uint64) (all []*insn.Inst) {
	for _, n := range c.graph(entry) {
		all = append(all, n.Inst)
	}
	return all
}

// Exits returns the instructions by which the function at entry is left: its returns, and its jumps through a pointer
// or to another binary. It follows the jumps to functions of this binary, even those that go by way of the PLT.
func (c *Code) Exits(entry uint64) (exits []*insn.Inst) {
	const maxFunctions = 8
	seen := map[uint64]bool{}
	for work := []uint64{entry}; len(work) > 0 && len(work) <= maxFunctions; work = work[1:] {
		for _, in := range c.Reach(work[0]) {
			mayLeave := in.Kind == insn.Return || in.Kind == insn.Jump && !in.Switch
			if !mayLeave || in.Unsafe || seen[in.Addr] {
				continue
			}
			seen[in.Addr] = true
			if r, isStub := c.stub(in.Target); r.Defined {
				work = append(work, r.Value)
			} else if isStub || in.Target == 0 {
				exits = append(exits, in)
			}
		}
	}
	return exits
}
