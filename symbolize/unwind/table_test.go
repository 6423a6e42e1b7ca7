//go:build linux

package unwind

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/symbolize/arch"
)

// region is bytes at an address.
type region struct {
	addr uint64
	data []byte
}

func (r region) read(addr, n uint64) []byte {
	if addr-r.addr >= uint64(len(r.data)) {
		return nil
	}
	rest := r.data[addr-r.addr:]
	return rest[:min(n, uint64(len(rest)))]
}

func sections(tb testing.TB, path string, names ...string) (regions []region) {
	tb.Helper()
	file, err := elf.Open(path)
	if err != nil {
		tb.Fatal(err)
	}
	defer file.Close()
	for _, name := range names {
		data, err := file.Section(name).Data()
		if err != nil {
			tb.Fatal(err)
		}
		regions = append(regions, region{file.Section(name).Addr, data})
	}
	return regions
}

func sourceOf(header, frames region) Source {
	return Source{
		Header: header.addr, HeaderSize: uint64(len(header.data)),
		EHFrame: func() (uint64, []byte) { return frames.addr, frames.data },
		Read: func(addr, n uint64) []byte {
			if addr == header.addr {
				return header.read(addr, n)
			}
			return frames.read(addr, n)
		},
	}
}

func agrees(ours rule, theirs frame.DWRule) bool {
	switch theirs.Rule {
	case frame.RuleUndefined, frame.RuleSameVal:
		return ours.kind <= ruleSame
	case frame.RuleOffset:
		return ours.kind == ruleAtOffset && ours.offset == theirs.Offset
	case frame.RuleValOffset:
		return ours.kind == ruleIsOffset && ours.offset == theirs.Offset
	case frame.RuleRegister, frame.RuleCFA:
		return ours.kind == ruleRegister && uint64(ours.from) == theirs.Reg && ours.offset == theirs.Offset
	case frame.RuleExpression, frame.RuleValExpression:
		return ours.kind >= ruleAtExpression && bytes.Equal(ours.expression, theirs.Expression)
	}
	return false
}

// rowStarts returns every address at which an entry's rules can change, and the one before each.
func rowStarts(f fde) []uint64 {
	addrs := []uint64{f.start, f.end - 1}
	for addr := f.start; ; {
		var s state
		f.run(&s, &state{}, f.initial, addr)
		next, _ := f.run(&s, &state{}, f.program, addr)
		if next <= addr || next >= f.end {
			return addrs
		}
		addrs, addr = append(addrs, next-1, next), next
	}
}

func TestEveryRowAgainstDelve(t *testing.T) {
	for _, name := range []string{"libc.so.6", "libstdc++.so.6"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := strings.TrimSpace(fixture.Run(t, fixture.Need(t, "c++"), "-print-file-name="+name))
			parts := sections(t, path, ".eh_frame_hdr", ".eh_frame")
			entries, err := frame.Parse(parts[1].data, binary.LittleEndian, 0, 8, parts[1].addr)
			if err != nil {
				t.Fatal(err)
			}
			table, headless := NewTable(arch.AMD64, sourceOf(parts[0], parts[1])), NewTable(arch.AMD64, sourceOf(region{}, parts[1]))
			rows, failures := 0, 0
			for _, entry := range entries {
				f, _ := table.find(entry.Begin())
				if start, end, _ := headless.Extent(entry.End() - 1); f.start != entry.Begin() || f.end != entry.End() || start != f.start || end != f.end {
					t.Fatalf("entry %#x-%#x found as %#x-%#x, and without the header as %#x-%#x", entry.Begin(), entry.End(), f.start, f.end, start, end)
				}
				addrs := rowStarts(f)
				rows += len(addrs) / 2
				for _, addr := range addrs {
					ours := table.row(addr)
					theirs, err := entry.EstablishFrame(addr)
					if ours == nil || err != nil {
						t.Fatalf("%#x: row %v, Delve's error %v", addr, ours, err)
					}
					var rules [arch.MaxRegs]rule
					for _, r := range ours.rules {
						rules[r.reg] = r
					}
					same := agrees(ours.cfa, theirs.CFA)
					for reg, r := range rules {
						same = same && agrees(r, theirs.Regs[uint64(reg)])
					}
					if !same {
						t.Errorf("%#x: %+v\nDelve: %+v %+v", addr, *ours, theirs.CFA, theirs.Regs)
						if failures++; failures > 3 {
							t.FailNow()
						}
					}
				}
			}
			if t.Logf("compared %d rows of %d entries", rows, len(entries)); rows < 10000 {
				t.Error("too few rows")
			}
		})
	}
}

type oneModule Module

func (m oneModule) Find(uint64) (Module, bool) { return Module(m), true }

func TestExpressionOfThePLT(t *testing.T) {
	parts := sections(t, fixture.Build(t, "../testdata/stacks.c", "-fcf-protection=none", "-fuse-ld=bfd"), ".eh_frame_hdr", ".eh_frame", ".plt")
	space := oneModule{Table: NewTable(arch.AMD64, sourceOf(parts[0], parts[1]))}
	// An entry is a jump of six bytes, a push of five and another jump.
	for offset, want := range map[uint64]uint64{0: 8, 6: 8, 11: 16} {
		var regs arch.Regs
		regs.Set(arch.RIP, parts[2].addr+16+offset)
		regs.Set(arch.RSP, 0)
		if frames, _ := Walk(arch.AMD64, regs, strings.NewReader(strings.Repeat("\x01", 16)), space, nil); frames[0].CFA != want {
			t.Errorf("CFA at offset %d = SP+%d, want SP+%d", offset, frames[0].CFA, want)
		}
	}
}

func TestFramePointersCrossAStubThatNoCallLeadsTo(t *testing.T) {
	code := region{0x10000, bytes.Repeat([]byte{0xcc}, 256)}
	space := oneModule{Table: NewTable(arch.AMD64, Source{}), Code: func(addr uint64, n int) []byte { return code.read(addr, uint64(n)) }}
	var regs arch.Regs
	regs.Set(arch.RIP, 0x10010)
	regs.Set(arch.RSP, 0)
	regs.Set(arch.RBP, 8)
	// The last link points back down the stack, so nothing vouches for its return address.
	stack, _ := binary.Append(nil, binary.LittleEndian, []uint64{0, 24, 0x10020, 8, 0x10030})
	if frames, _ := Walk(arch.AMD64, regs, bytes.NewReader(stack), space, nil); len(frames) != 2 || frames[1].PC != 0x10020 {
		t.Errorf("frames = %+v, want one caller, at 0x10020", frames)
	}
}

// FuzzWalk covers the frame sections, expressions, and the reading of code and stacks.
func FuzzWalk(f *testing.F) {
	parts := sections(f, fixture.Build(f, "../testdata/stacks.c", "-fno-asynchronous-unwind-tables"), ".debug_frame")
	parts = append(parts, sections(f, fixture.Build(f, "../testdata/stacks.c"), ".eh_frame_hdr", ".eh_frame", ".text")...)
	debug, header, frames, text := parts[0], parts[1], parts[2], parts[3]
	var stack []byte
	for i := range uint64(64) {
		stack = binary.LittleEndian.AppendUint64(stack, text.addr+13*i)
	}
	f.Add(header.data, frames.data, []byte{}, text.data, stack, int16(-20), false)
	f.Add([]byte{}, []byte{}, debug.data, text.data, stack, int16(40), false)
	f.Add([]byte{}, []byte{}, []byte{}, text.data, stack, int16(90), true)
	f.Fuzz(func(t *testing.T, headerData, frameData, debugData, code, stack []byte, offset int16, is32 bool) {
		a := arch.AMD64
		if is32 {
			a = arch.I386
		}
		source := sourceOf(region{header.addr, headerData}, region{frames.addr, frameData})
		source.DebugFrame = func() []byte { return debugData }
		source.FunctionStart = func(addr uint64) (uint64, bool) { return addr &^ 63, true }
		space := oneModule{Table: NewTable(a, source), Code: func(addr uint64, n int) []byte { return region{text.addr, code}.read(addr, uint64(n)) }}
		var regs arch.Regs
		regs.Set(a.PC, text.addr+uint64(offset))
		regs.Set(a.SP, 0)
		regs.Set(a.FP, 32)
		if got, _ := Walk(a, regs, bytes.NewReader(stack), space, nil); len(got) == 0 || len(got) > MaxDepth {
			t.Errorf("%d frames", len(got))
		}
	})
}
