//go:build linux

package unwind

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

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

// spell writes a rule as readelf does.
func spell(a *arch.Arch, r rule, isCFA bool) string {
	switch {
	case r.kind <= ruleSame:
		return "u"
	case r.kind == ruleAtOffset:
		return fmt.Sprintf("c%+d", r.offset)
	case r.kind == ruleIsOffset:
		return fmt.Sprintf("v%+d", r.offset)
	case r.kind == ruleRegister && isCFA:
		return fmt.Sprintf("%s%+d", a.RegNames[r.from], r.offset)
	case r.kind == ruleRegister:
		return fmt.Sprintf("r%d", r.from)
	case r.kind == ruleIsExpression && !isCFA:
		return "vexp"
	}
	return "exp"
}

// spellRow returns a row's rules by readelf's names for its columns.
func spellRow(a *arch.Arch, r *row) map[string]string {
	columns := map[string]string{"CFA": spell(a, r.cfa, true)}
	for _, rule := range r.rules {
		name := a.RegNames[rule.reg]
		if rule.reg == a.PC {
			name = "ra"
		}
		if rule.kind == ruleRegister && rule.reg == a.PC && rule.from == a.Link {
			continue // It is still in the link register.
		}
		columns[name] = spell(a, rule, false)
	}
	maps.DeleteFunc(columns, isUnchanged)
	return columns
}

func isUnchanged(_, rule string) bool { return rule == "u" || rule == "s" }

func isVector(column, _ string) bool { return column[0] == 'v' }

// printedEntry is a function's entry as readelf prints it. Each row holds from its address to that of the next.
type printedEntry struct {
	start, end uint64
	addrs      []uint64
	rows       []map[string]string
}

func readelf(t *testing.T, path string) (entries []*printedEntry) {
	var entry *printedEntry
	var columns []string
	for line := range strings.Lines(fixture.Run(t, fixture.Need(t, "readelf"), "--debug-dump=frames-interp,no-follow-links", path)) {
		// A rule that names a register has the name after the number.
		fields := slices.DeleteFunc(strings.Fields(line), func(field string) bool { return field[0] == '(' })
		switch {
		case slices.Contains(fields, "FDE"):
			entry = &printedEntry{}
			entries = append(entries, entry)
			_, _ = fmt.Sscanf(fields[len(fields)-1], "pc=%x..%x", &entry.start, &entry.end) // The extent is checked.
		case len(fields) == 0:
			entry = nil
		case fields[0] == "LOC":
			columns = fields[1:]
		case entry != nil:
			row := map[string]string{}
			for i, column := range columns {
				row[column] = fields[1+i]
			}
			maps.DeleteFunc(row, isUnchanged)
			maps.DeleteFunc(row, isVector)
			addr, _ := strconv.ParseUint(fields[0], 16, 64)
			entry.addrs, entry.rows = append(entry.addrs, addr), append(entry.rows, row)
		}
	}
	return entries
}

func TestEveryRowAgainstReadelf(t *testing.T) {
	native := func(t *testing.T, name string) string {
		return strings.TrimSpace(fixture.Run(t, fixture.Need(t, "c++"), "-print-file-name="+name))
	}
	signed := func(t *testing.T, name string) string {
		return fixture.BuildWith(t, fixture.ARM64(t, "bin/g++"), fixture.Path("testdata", "workloads", name), "-mbranch-protection=standard")
	}
	debian := func(t *testing.T, name string) string { return fixture.ARM64(t, "root/"+name) }
	for _, c := range []struct {
		arch  *arch.Arch
		find  func(*testing.T, string) string
		name  string
		least int
	}{
		{arch.Host(), native, "libc.so.6", 10000}, {arch.Host(), native, "libstdc++.so.6", 10000},
		{arch.ARM64, debian, "lib/aarch64-linux-gnu/libc.so.6", 10000},
		{arch.ARM64, debian, "usr/lib/aarch64-linux-gnu/libstdc++.so.6", 10000},
		{arch.ARM64, signed, "churn.cc", 20},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			a, path := c.arch, c.find(t, c.name)
			parts := sections(t, path, ".eh_frame_hdr", ".eh_frame")
			table, headless := NewTable(a, sourceOf(parts[0], parts[1])), NewTable(a, sourceOf(region{}, parts[1]))
			rows := 0
			for _, entry := range readelf(t, path) {
				for _, table := range []*Table{table, headless} {
					if start, end, _ := table.Extent(entry.end - 1); start != entry.start || end != entry.end {
						t.Fatalf("entry %#x-%#x found as %#x-%#x", entry.start, entry.end, start, end)
					}
				}
				bounds := append(entry.addrs, entry.end)
				for i, want := range entry.rows {
					if bounds[i] >= bounds[i+1] {
						continue
					}
					rows++
					for _, addr := range []uint64{bounds[i], bounds[i+1] - 1} {
						if got := spellRow(a, table.row(addr)); !maps.Equal(got, want) {
							t.Fatalf("%#x: %v\nreadelf: %v", addr, got, want)
						}
					}
				}
			}
			if t.Logf("compared %d rows", rows); rows < c.least {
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
