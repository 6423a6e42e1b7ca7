package symbolize

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"iter"
	"slices"
	"sort"
	"strings"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
	"github.com/ortrace/ortrace/symbolize/internal/elfimage"
)

// Kind is what a symbol stands for.
type Kind uint8

// The kinds of symbol. The address of an indirect function is that of its resolver.
const (
	Other Kind = iota
	Func
	Object
	TLS
)

// Symbol is an entry of a symbol table.
type Symbol struct {
	// Name is as in the table, without a version.
	Name string
	// Addr is an offset in the thread-local block for a TLS symbol.
	Addr, Size uint64
	Kind       Kind
	// Global is set for every symbol that is not local, weak ones included.
	Global, Weak, Exported bool
}

type symbolEntry struct {
	addr, size uint64
	name       uint32
	section    elf.SectionIndex
	info       byte
}

func symbolSize(m *elfimage.Image) uint64 { return uint64(8 + 2*m.WordSize) }

func decodeSymbol(data []byte) symbolEntry {
	le := binary.LittleEndian
	switch len(data) {
	case elf.Sym64Size:
		return symbolEntry{le.Uint64(data[8:]), le.Uint64(data[16:]), le.Uint32(data), elf.SectionIndex(le.Uint16(data[6:])), data[4]}
	case elf.Sym32Size:
		return symbolEntry{uint64(le.Uint32(data[4:])), uint64(le.Uint32(data[8:])), le.Uint32(data), elf.SectionIndex(le.Uint16(data[14:])), data[12]}
	}
	return symbolEntry{}
}

func (e symbolEntry) defined() bool {
	return e.section != elf.SHN_UNDEF && elf.ST_TYPE(e.info) != elf.STT_FILE
}

func (e symbolEntry) kind() Kind {
	switch elf.ST_TYPE(e.info) {
	case elf.STT_FUNC, elf.STT_GNU_IFUNC:
		return Func
	case elf.STT_OBJECT, elf.STT_COMMON:
		return Object
	case elf.STT_TLS:
		return TLS
	}
	return Other
}

func (e symbolEntry) symbol(name string, dynamic bool) Symbol {
	name, _, _ = strings.Cut(name, "@")
	bind := elf.ST_BIND(e.info)
	global := bind != elf.STB_LOCAL
	return Symbol{Name: name, Addr: e.addr, Size: e.size, Kind: e.kind(), Global: global, Weak: bind == elf.STB_WEAK, Exported: dynamic && global}
}

// symbolTable is a .symtab or a .dynsym, left encoded.
type symbolTable struct {
	image          *elfimage.Image
	dynamic        *dynamic // nil for a .symtab
	entries, names []byte
}

func readSymtab(m *elfimage.Image) symbolTable {
	sections := m.Sections()
	for _, s := range sections {
		if s.Type == elf.SHT_SYMTAB && uint64(s.Link) < uint64(len(sections)) {
			return symbolTable{image: m, entries: s.Data(), names: sections[s.Link].Data()}
		}
	}
	return symbolTable{image: m}
}

func (t symbolTable) count() uint64 { return uint64(len(t.entries)) / symbolSize(t.image) }

func (t symbolTable) entry(i uint64) symbolEntry {
	size := symbolSize(t.image)
	return decodeSymbol(t.entries[i*size:][:size])
}

func (t symbolTable) symbol(i uint64) Symbol {
	e := t.entry(i)
	return e.symbol(string(cursor.String(t.names, uint64(e.name))), t.dynamic != nil)
}

// isCodeLabel recognises assembly that declares no type, such as musl's _start.
func (t symbolTable) isCodeLabel(e symbolEntry) bool {
	if elf.ST_TYPE(e.info) != elf.STT_NOTYPE || t.dynamic != nil {
		return false
	}
	// Arm's assemblers mark each change between code and data, with $x and $d.
	if int(e.name) < len(t.names) && t.names[e.name] == '$' {
		return false
	}
	sections := t.image.Sections()
	return int(e.section) < len(sections) && sections[e.section].Flags&elf.SHF_EXECINSTR != 0
}

// named yields the entries with a name. It searches the strings first, which
// settles the common case of an absent name at the speed of memory.
func (t symbolTable) named(name string) iter.Seq[symbolEntry] {
	return func(yield func(symbolEntry) bool) {
		// Linkers merge a string with the tail of another, so a match may start anywhere.
		var offsets []uint32
		for from := 0; name != ""; from++ {
			i := bytes.Index(t.names[from:], []byte(name))
			from += i
			if i < 0 || from+len(name) == len(t.names) {
				break
			}
			if next := t.names[from+len(name)]; next == 0 || next == '@' {
				offsets = append(offsets, uint32(from))
			}
		}
		if offsets == nil {
			return
		}
		size := symbolSize(t.image)
		for i := range t.count() {
			if _, ok := slices.BinarySearch(offsets, binary.LittleEndian.Uint32(t.entries[i*size:])); ok && !yield(t.entry(i)) {
				return
			}
		}
	}
}

// Lookup finds a definition in .dynsym, then in the file's own .symtab, where
// a global one beats a local one. It never opens a debug file.
func (b *Binary) Lookup(name string) (Symbol, bool) {
	if s, ok := b.Exported(name); ok {
		return s, true
	}
	if known, ok := b.lookups.Load(name); ok {
		s := known.(Symbol)
		return s, s.Name != ""
	}
	var best Symbol
	for e := range b.symtab().named(name) {
		if s := e.symbol(name, false); e.defined() && (best.Name == "" || s.Global && !best.Global) {
			best = s
		}
	}
	b.lookups.Store(name, best)
	return best, best.Name != ""
}

// symbolIndex holds the symbols of one kind from several tables, by address.
type symbolIndex struct {
	tables []symbolTable
	spans  []symbolSpan
}

type symbolSpan struct {
	start, end uint64
	reach      uint64 // the greatest end so far, which bounds the search among nested symbols
	index      uint32
	table      uint8
}

// allSymbols returns the file's .symtab, or what stands in for it in a stripped file.
func (b *Binary) allSymbols() symbolTable {
	if t := b.symtab(); t.count() > 0 {
		return t
	}
	return b.externalSymbols()
}

func (b *Binary) indexSymbols(kind Kind, symtab symbolTable) symbolIndex {
	x := symbolIndex{tables: []symbolTable{b.dynamic().table(), symtab}}
	if kind == Func {
		x.spans = make([]symbolSpan, 0, x.tables[0].count()+symtab.count())
	}
	for n, t := range x.tables {
		for i := range t.count() {
			e := t.entry(i)
			ofKind := e.kind() == kind || kind == Func && t.isCodeLabel(e)
			inFile := e.defined() && e.section != elf.SHN_ABS
			if ofKind && inFile && e.name != 0 {
				x.spans = append(x.spans, symbolSpan{start: e.addr, end: e.addr + e.size, index: uint32(i), table: uint8(n)})
			}
		}
	}
	x.spans = sortByStart(x.spans)
	var reach uint64
	for i := range x.spans {
		reach = max(reach, x.spans[i].end)
		x.spans[i].reach = reach
	}
	return x
}

// sortByStart is a radix sort. With a comparison sort, half the wait for a binary's first name was spent here.
func sortByStart(spans []symbolSpan) []symbolSpan {
	const bits, mask = 11, 1<<11 - 1
	var used uint64
	for i := range spans {
		used |= spans[i].start
	}
	sorted := make([]symbolSpan, len(spans))
	for shift := 0; used>>shift != 0; shift += bits {
		var next [mask + 2]uint32
		for i := range spans {
			next[spans[i].start>>shift&mask+1]++
		}
		for digit := range mask {
			next[digit+1] += next[digit]
		}
		for i := range spans {
			digit := spans[i].start >> shift & mask
			sorted[next[digit]] = spans[i]
			next[digit]++
		}
		spans, sorted = sorted, spans
	}
	return spans
}

// after returns the position of the first symbol that starts after addr.
func (x symbolIndex) after(addr uint64) int {
	return sort.Search(len(x.spans), func(i int) bool { return x.spans[i].start > addr })
}

// containing returns the innermost symbol whose stated size covers addr.
func (x symbolIndex) containing(addr uint64) (Symbol, bool) {
	for i := x.after(addr) - 1; i >= 0 && x.spans[i].reach > addr; i-- {
		if x.spans[i].end > addr {
			return x.bestAlias(i, addr+1), true
		}
	}
	return Symbol{}, false
}

// bestAlias picks the name a programmer would know among the symbols that
// start where the one at position last does and end no sooner than minEnd.
func (x symbolIndex) bestAlias(last int, minEnd uint64) (best Symbol) {
	var bestRank []int
	for i := last; i >= 0 && x.spans[i].start == x.spans[last].start; i-- {
		span := x.spans[i]
		if span.end < minEnd {
			continue
		}
		t := x.tables[span.table]
		s := t.symbol(uint64(span.index))
		rank := []int{
			penalty(s.Name == ""),
			penalty(!s.Exported),
			penalty(s.Exported && t.dynamic.hidden(uint64(span.index))),
			len(s.Name) - len(strings.TrimLeft(s.Name, "_")),
			penalty(!s.Global),
			penalty(s.Weak),
			len(s.Name),
		}
		if bestRank == nil || cmp.Or(slices.Compare(rank, bestRank), cmp.Compare(s.Name, best.Name)) < 0 {
			best, bestRank = s, rank
		}
	}
	return best
}

func penalty(applies bool) int {
	if applies {
		return 1
	}
	return 0
}

// Function returns the function that contains addr, from symbols. Where there
// is none it returns the extent of the unwind entry, with no name.
func (b *Binary) Function(addr uint64) (Symbol, bool) {
	x := b.functions()
	if s, ok := x.containing(addr); ok {
		return s, true
	}
	if s, ok := b.goTable().function(addr); ok {
		return s, true
	}
	start, end, described := b.Table().Extent(addr)
	if s, ok := x.sizeless(addr); ok {
		s.Kind = Func
		if !described {
			return s, true
		}
		if s.Addr == start {
			s.Size = end - start
			return s, true
		}
	}
	return Symbol{Addr: start, Size: end - start, Kind: Func}, described
}

// sizeless returns a symbol with no size that comes just before addr. The C
// runtime's __do_global_dtors_aux is one. In a table with local symbols it runs
// up to the next symbol; .dynsym omits too many for that.
func (x symbolIndex) sizeless(addr uint64) (Symbol, bool) {
	i := x.after(addr) - 1
	if i < 0 || x.spans[i].start != x.spans[i].end {
		return Symbol{}, false
	}
	s := x.bestAlias(i, 0)
	t := x.tables[x.spans[i].table]
	if sections, n := t.image.Sections(), int(t.entry(uint64(x.spans[i].index)).section); !s.Exported && n < len(sections) {
		end := sections[n].Addr + sections[n].Size
		if i+1 < len(x.spans) {
			end = min(end, x.spans[i+1].start)
		}
		s.Size = max(end, s.Addr) - s.Addr
	}
	return s, addr == s.Addr || addr-s.Addr < s.Size
}

// Name returns the readable name of the function that contains addr, from symbols alone, or nothing.
func (b *Binary) Name(addr uint64) string {
	s, _ := b.Function(addr)
	if !strings.HasPrefix(s.Name, "_") && b.IsGo() {
		// In Go a dot is part of the name, whatever follows it.
		return strings.TrimSuffix(s.Name, ".abi0")
	}
	return Demangle(s.Name)
}
