package flow

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// diamondInLoop has an instruction at each address from 1 to 6. The two ways from 1 meet at 5, which may go back to 1.
func diamondInLoop(addr uint64) *insn.Inst {
	in := map[uint64]insn.Inst{
		1: {Kind: insn.Branch, Target: 4},
		2: {Kind: insn.Plain},
		3: {Kind: insn.Jump, Target: 5},
		4: {Kind: insn.Plain},
		5: {Kind: insn.Branch, Target: 1},
		6: {Kind: insn.Return},
	}[addr]
	in.Addr, in.Next = addr, addr+1
	return &in
}

func TestOrderOfAWalk(t *testing.T) {
	// The state is the number of instructions on the way.
	clone := func(n *int) *int { return new(*n) }
	settled := func(_, _ *int) bool { return false }
	growing := func(into, from *int) bool {
		old := *into
		*into = max(old, *from)
		return *into != old
	}
	for _, c := range []struct {
		name string
		walk Walk[*int]
		want []uint64
	}{
		{"the first path wins", Walk[*int]{Limit: 99, Clone: clone}, []uint64{1, 2, 3, 5, 6, 4}},
		{"a join waits for both ways", Walk[*int]{Limit: 99, Clone: clone, Join: settled}, []uint64{1, 2, 3, 4, 5, 6}},
		{"values never settle", Walk[*int]{Limit: 99, Clone: clone, Join: growing}, slices.Repeat([]uint64{1, 2, 3, 4, 5, 6}, maxVisits)},
		{"the limit", Walk[*int]{Limit: 2, Clone: clone}, []uint64{1, 2}},
	} {
		var got []uint64
		c.walk.Decode = diamondInLoop
		c.walk.Step = func(n *Node, length *int) (onward, toTarget bool) {
			got = append(got, n.Addr)
			*length++
			return true, true
		}
		c.walk.Follow(nil, 1, new(0))
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: ran %v, want %v", c.name, got, c.want)
		}
	}
}

// formulas is a domain that writes down what is done.
type formulas struct {
	Machine[string]
	stores []string
}

func (*formulas) Origin(insn.Operand) string    { return "" }
func (*formulas) Opaque(insn.Operand) string    { return "?" }
func (*formulas) Plus(v string, n int64) string { return fmt.Sprintf("%s%+d", v, n) }
func (*formulas) Index(base, index string, n int64) string {
	return fmt.Sprintf("%s+%s*%d", base, index, n)
}
func (*formulas) Compute(_ insn.Op, a, b string) string { return "f(" + a + "," + b + ")" }
func (*formulas) Load(at string, _ int) string          { return "[" + at + "]" }
func (f *formulas) Store(at, v string, _ int)           { f.stores = append(f.stores, at+"="+v) }
func (f *formulas) Set(o insn.Operand, v string)        { f.Regs[o.Reg] = v }

func TestMachine(t *testing.T) {
	a, f := arch.ARM64, &formulas{}
	f.Domain, f.Regs = f, slices.Clone(a.RegNames)
	run := func(word uint32) Flags[string] {
		text := []byte{byte(word), byte(word >> 8), byte(word >> 16), byte(word >> 24)}
		return f.Run(new(insn.For(a).Decode(func(uint64, int) []byte { return text }, 0x1000)))
	}

	run(0xa9bf7bfd) // stp x29, x30, [sp, -16]!
	if want := []string{"sp-16=x29", "sp-8=x30"}; !slices.Equal(f.stores, want) || f.Regs[a.SP] != "sp-16" {
		t.Errorf("a push stored %v and left sp at %s", f.stores, f.Regs[a.SP])
	}
	run(0xf8627833)           // ldr x19, [x1, x2, lsl 3]
	run(0xeb01001f)           // cmp x0, x1
	tested := run(0xb4000053) // cbz x19
	if tested.Of[0] != "[x1+0+x2*8]" || f.Flags.Of != [2]string{"x0", "x1"} {
		t.Errorf("a branch with its own comparison tested %q and left the flags of %q", tested.Of, f.Flags.Of)
	}
	f.Returned(a, "result", "lost", arch.AllRegs&^(1<<2))
	if got := f.Regs[:3]; !slices.Equal(got, []string{"result", "lost", "x2"}) || f.Regs[19] != tested.Of[0] {
		t.Errorf("a call left %q", f.Regs)
	}
}
