package insn

import (
	"encoding/hex"
	"math/rand"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ortrace/ortrace/symbolize/arch"
)

const base = 0x10000

// codeAt returns code that has text at base.
func codeAt(text []byte) Code {
	return func(addr uint64, n int) []byte {
		rest := text[min(addr-base, uint64(len(text))):]
		return rest[:min(n, len(rest))]
	}
}

func fromHex(t *testing.T, digits string) []byte {
	t.Helper()
	text, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestX86InstructionsThatTheLibraryLacks(t *testing.T) {
	for name, digits := range map[string]string{
		"endbr64":                    "f3 0f 1e fa",
		"rdsspq %rax":                "f3 48 0f 1e c8",
		"incsspq %rcx":               "f3 48 0f ae e9",
		"vzeroupper":                 "c5 f8 77",
		"shlx %eax,%ecx,%edx":        "c4 e2 79 f7 d1",
		"rorx $3,8(%rsp),%rax":       "c4 e3 fb f0 44 24 08 03",
		"vpshufd $1,%xmm0,%xmm1":     "c5 f9 70 c8 01",
		"vmovdqu64 0x40(%rdi),%zmm0": "62 f1 fe 48 6f 47 01",
		"vmovdqa %ymm0,0x10(%rip)":   "c5 fd 7f 05 10 00 00 00",
	} {
		text := fromHex(t, digits)
		if in := For(arch.AMD64).Decode(codeAt(append(text, 0x90, 0x90)), base); int(in.Next-base) != len(text) {
			t.Errorf("%s has %d bytes, want %d", name, in.Next-base, len(text))
		}
		if in := For(arch.AMD64).Decode(codeAt(text[:len(text)-1]), base); in.Kind != Invalid {
			t.Errorf("%s is decoded without its last byte", name)
		}
	}
}

func TestX86Effects(t *testing.T) {
	rax, rsp := register(arch.RAX, 8), register(arch.RSP, 8)
	for _, test := range []struct {
		name, digits string
		want         []Effect
	}{
		{"push %rax", "50", []Effect{
			{Op: Save, Dst: memory(arch.RSP, -8, 8), A: rax}, {Op: Adjust, Dst: rsp, A: constant(-8)},
		}},
		{"test %rax,%rax", "48 85 c0", []Effect{{Op: Compare, A: rax, B: constant(0), Flags: true}}},
		{"inc %rax", "48 ff c0", []Effect{{Op: Add, Dst: rax, A: rax, B: constant(1), Flags: true}}},
		{"mov %fs:-8,%rax", "64 48 8b 04 25 f8 ff ff ff", []Effect{
			{Op: Move, Dst: rax, A: Operand{Class: Memory, Reg: arch.NoReg, Value: -8, Size: 8, Thread: true}},
		}},
		{"vmovdqa %ymm0,0x10(%rip)", "c5 fd 7f 05 10 00 00 00", []Effect{
			{Op: Move, A: vector(0), Dst: Operand{Class: Memory, Reg: arch.NoReg, Value: base + 24, Size: 32, Relative: true}},
		}},
		{"vmovdqu64 %zmm1,0x40(%rdi)", "62 f1 fe 48 7f 4f 01", []Effect{
			{Op: Move, Dst: memory(arch.RDI, 0x40, 64), A: vector(1)},
		}},
		{"rep stosq", "f3 48 ab", []Effect{
			{Op: Move, Dst: memory(arch.RDI, 0, 0), A: rax},
			{Op: Spoil, Dst: register(arch.RDI, 8)}, {Op: Spoil, Dst: register(arch.RCX, 8)},
		}},
	} {
		got := For(arch.AMD64).Decode(codeAt(fromHex(t, test.digits)), base).Effects
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", test.name, diff)
		}
	}
}

// A tracer skips padding, so what writes a register's upper half must not pass for it.
func TestX86PaddingChangesNothing(t *testing.T) {
	for _, test := range []struct {
		name, digits string
		arch         *arch.Arch
		padding      bool
	}{
		{"lea 0(%esi),%esi", "8d 76 00", arch.I386, true},
		{"lea 0(%esi),%esi", "67 8d 76 00", arch.AMD64, false},
		{"lea 0(%rsi),%esi", "8d 76 00", arch.AMD64, false},
		{"xchg %ebx,%ebx", "87 db", arch.AMD64, false},
		{"rdsspq %rax", "f3 48 0f 1e c8", arch.AMD64, false},
		{"endbr64", "f3 0f 1e fa", arch.AMD64, true},
	} {
		if in := For(test.arch).Decode(codeAt(fromHex(t, test.digits)), base); (in.Kind == Padding) != test.padding {
			t.Errorf("on %s, %s is of kind %d", test.arch.Name, test.name, in.Kind)
		}
	}
}

// The analyses index their states by register without a check, and read the operands that an operation has.
func TestAnyBytesGiveAWellFormedInstruction(t *testing.T) {
	for a, decoder := range decoders {
		random, text := rand.New(rand.NewSource(1)), make([]byte, 16)
		wellFormed := func(o Operand) bool {
			noBase := o.Class == Memory && o.Reg == arch.NoReg
			return (o.Reg < a.PC || noBase || o.Class == Vector && o.Reg < 32) && o.Index < a.PC
		}
		for range 100_000 {
			random.Read(text)
			in := decoder.Decode(codeAt(text), base)
			ok := in.Next > base && wellFormed(in.To)
			for _, e := range in.Effects {
				binary := e.Op >= Add && e.Op <= Mask || e.Op == Compare
				complete := !binary || e.A.Class != None && e.B.Class != None
				ok = ok && complete && wellFormed(e.Dst) && wellFormed(e.A) && wellFormed(e.B)
				ok = ok && (e.Op != AddressOf || e.A.Class == Memory)
			}
			if !ok {
				t.Fatalf("on %s, %x is %+v", a.Name, text, in)
			}
		}
	}
}
