//go:build linux

package insn

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/symbolize/arch"
)

var (
	a64Register = regexp.MustCompile(`^[xw]([0-9]+)$`)
	a64Address  = regexp.MustCompile(`\[(x[0-9]+|sp)(?:, #(-?[0-9]+))?\](!|, #(-?[0-9]+))?$`)
	// a64WritesNone has the operations whose first operand is no result.
	a64WritesNone = regexp.MustCompile(`^(st[^lx]|stl[^x]|cm|ccm|tst|cb|tb|b|ret|swp|ld(add|clr|set|eor)|ctermeq)`)
	a64Kinds      = map[string]Kind{
		"b": Jump, "br": Jump, "bl": Call, "blr": Call, "ret": Return, "svc": Syscall, "brk": Trap, "udf": Trap,
		"cbz": Branch, "cbnz": Branch, "tbz": Branch, "tbnz": Branch, "b.": Branch, "nop": Padding, "bti": Padding,
	}
)

// a64Disagreement compares an instruction with what objdump prints for it, and says where they differ.
func a64Disagreement(in Inst, operation, operands string) string {
	list := strings.Split(operands, ", ")
	last, _, _ := strings.Cut(list[len(list)-1], " ")
	kind, special := a64Kinds[strings.SplitAfter(operation, ".")[0]]
	if !special {
		kind = Plain
	}
	var first Effect
	if len(in.Effects) > 0 {
		first = in.Effects[0]
	}
	switch {
	case in.Kind != kind:
		return "its kind"
	case in.To.Class == Constant && fmt.Sprintf("%x", in.Target) != last:
		return "its target"
	case strings.HasPrefix(operation, "adr") && fmt.Sprintf("%x", first.A.Value) != last:
		return "its address"
	}
	if m := a64Register.FindStringSubmatch(list[0]); m != nil && !a64WritesNone.MatchString(operation) {
		is := func(o Operand) bool { return o.Class == Register && strconv.Itoa(int(o.Reg)) == m[1] }
		if !slices.ContainsFunc(in.Effects, func(e Effect) bool { return is(e.Dst) || e.Op == Atomic && is(e.B) }) {
			return "its result"
		}
		n, err := strconv.ParseUint(strings.TrimPrefix(last, "#"), 0, 64)
		if operation == "mov" && err == nil && uint64(first.A.Value)&(1<<(8*first.Dst.Size)-1) != n {
			return "its constant"
		}
	}
	plainAccess := slices.Contains([]string{"ldr", "ldu", "ldp", "str", "stu", "stp"}, operation[:min(3, len(operation))])
	if m := a64Address.FindStringSubmatch(operands); m != nil && plainAccess {
		offset, _ := strconv.ParseInt(m[2], 10, 64)
		is := func(o Operand) bool {
			return o.Class == Memory && arch.ARM64.RegNames[o.Reg] == m[1] && o.Value == offset
		}
		loads := operation[0] == 'l'
		if !slices.ContainsFunc(in.Effects, func(e Effect) bool { return loads && is(e.A) || !loads && is(e.Dst) }) {
			return "its memory"
		}
		if steps := in.Effects[len(in.Effects)-1].Op == Adjust; steps != (m[3] != "") {
			return "the step of its base"
		}
	}
	return ""
}

func TestARM64AgainstObjdump(t *testing.T) {
	libc := fixture.ARM64(t, "root/lib/aarch64-linux-gnu/libc.so.6")
	compared := 0
	for line := range strings.Lines(fixture.Run(t, fixture.Need(t, "aarch64-linux-gnu-objdump"), "-d", libc)) {
		line, _, _ = strings.Cut(line, "//")
		fields := append(strings.Split(strings.TrimSpace(line), "\t"), "")
		if len(fields) < 4 {
			continue
		}
		addr, _ := strconv.ParseUint(strings.TrimSuffix(fields[0], ":"), 16, 64)
		word, _ := strconv.ParseUint(strings.TrimSpace(fields[1]), 16, 32)
		code := func(uint64, int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(word)) }
		in := For(arch.ARM64).Decode(code, addr)
		if what := a64Disagreement(in, fields[2], strings.TrimSpace(fields[3])); what != "" {
			t.Fatalf("%s: they differ on %s: %+v", line, what, in)
		}
		compared++
	}
	if t.Logf("compared %d instructions", compared); compared < 200_000 {
		t.Error("too few instructions")
	}
}

func a64Code(words ...uint32) Code {
	text, _ := binary.Append(nil, binary.LittleEndian, append(make([]uint32, 4), words...))
	return func(addr uint64, n int) []byte { return codeAt(text)(addr+16, n) }
}

// A probe there would make the store fail for ever.
func TestARM64ExclusiveSequenceIsNotProbed(t *testing.T) {
	code := a64Code(0x885ffc20, 0x11000400, 0x8802fc20, 0x35ffffa2) // ldaxr, add, stlxr, cbnz
	for i, want := range []bool{true, true, true, false} {
		if got := For(arch.ARM64).Decode(code, base+4*uint64(i)).Unsafe; got != want {
			t.Errorf("instruction %d is unsafe: %t", i, got)
		}
	}
}

func TestARM64Mentions(t *testing.T) {
	const page = base + 0x20000
	// adrp x0; adrp x1; ldr x2, [x0, 8]; add x1, x1, 0x100; bl to the start
	text := a64Code(0x90000100, 0x90000101, 0xf9400402, 0x91040021, 0x97fffffc)(base, 20)
	for target, want := range map[uint64][]uint64{
		page + 8: {base}, page + 16: nil, page + 0x100: {base + 4}, page + 0x140: {base + 4}, base: {base + 16},
	} {
		if got := For(arch.ARM64).Mentions(text, base, []uint64{target}); !slices.Equal(got, want) {
			t.Errorf("%#x is mentioned at %#x, want %#x", target, got, want)
		}
	}
}
