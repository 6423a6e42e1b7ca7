package symbolize

import (
	"debug/elf"
	"iter"
	"sync"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
	"github.com/ortrace/ortrace/symbolize/internal/elfimage"
)

// dynamic is a binary as the loader sees it, which takes no section headers.
type dynamic struct {
	image  *elfimage.Image
	tags   map[elf.DynTag]uint64
	needed []uint64
	table  func() symbolTable
}

func readDynamic(m *elfimage.Image) *dynamic {
	d := &dynamic{image: m, tags: map[elf.DynTag]uint64{}}
	p := m.Prog(elf.PT_DYNAMIC)
	for c := (cursor.Cursor{Data: m.Read(p.Off, p.Filesz)}); c.More(); {
		tag, value := elf.DynTag(c.Uint(m.WordSize)), c.Uint(m.WordSize)
		if tag == elf.DT_NULL {
			break
		}
		d.tags[tag] = value
		if tag == elf.DT_NEEDED {
			d.needed = append(d.needed, value)
		}
	}
	d.table = sync.OnceValue(func() symbolTable {
		return symbolTable{
			image:   m,
			dynamic: d,
			entries: m.At(d.tags[elf.DT_SYMTAB], d.count()*symbolSize(m)),
			names:   m.At(d.tags[elf.DT_STRTAB], d.tags[elf.DT_STRSZ]),
		}
	})
	return d
}

func (d *dynamic) name(offset uint64) string {
	for n := uint64(128); offset < d.tags[elf.DT_STRSZ] && n <= 1<<20; n *= 8 {
		if name := cursor.String(d.image.At(d.tags[elf.DT_STRTAB]+offset, n), 0); name != nil {
			return string(name)
		}
	}
	return ""
}

func (d *dynamic) entry(index uint64) symbolEntry {
	size := symbolSize(d.image)
	return decodeSymbol(d.image.At(d.tags[elf.DT_SYMTAB]+index*size, size))
}

// hidden reports whether a symbol is an old version, which new programs do not bind to.
func (d *dynamic) hidden(index uint64) bool {
	versions := d.tags[elf.DT_VERSYM]
	return versions != 0 && d.image.Uint(versions+2*index, 2)&0x8000 != 0
}

// gnuHash locates the parts of DT_GNU_HASH. Symbols before first are not hashed.
func (d *dynamic) gnuHash() (bucketCount, first, buckets, chains uint64) {
	m, addr := d.image, d.tags[elf.DT_GNU_HASH]
	if addr == 0 {
		return 0, 0, 0, 0
	}
	bucketCount, first = m.Uint(addr, 4), m.Uint(addr+4, 4)
	buckets = addr + 16 + m.Uint(addr+8, 4)*uint64(m.WordSize)
	return bucketCount, first, buckets, buckets + 4*bucketCount
}

// count returns the number of dynamic symbols, which the dynamic section does not state.
func (d *dynamic) count() uint64 {
	m := d.image
	if s := m.Section(".dynsym"); s != nil {
		return s.Size / symbolSize(m)
	}
	if hash := d.tags[elf.DT_HASH]; hash != 0 {
		return m.Uint(hash+4, 4)
	}
	bucketCount, first, buckets, chains := d.gnuHash()
	var last uint64
	for c := (cursor.Cursor{Data: m.At(buckets, 4*bucketCount)}); c.More(); {
		last = max(last, c.Uint(4))
	}
	if last == 0 || last < first {
		return first
	}
	for ; ; last++ {
		if link := m.Uint(chains+4*(last-first), 4); link == 0 || link&1 != 0 {
			return last + 1
		}
	}
}

// candidates yields the indexes of the symbols that hash like name.
func (d *dynamic) candidates(name string) iter.Seq[uint64] {
	m := d.image
	return func(yield func(uint64) bool) {
		if bucketCount, first, buckets, chains := d.gnuHash(); bucketCount != 0 {
			hash := uint32(5381)
			for i := range len(name) {
				hash = hash*33 + uint32(name[i])
			}
			for i := m.Uint(buckets+4*(uint64(hash)%bucketCount), 4); i != 0 && i >= first; i++ {
				link := uint32(m.Uint(chains+4*(i-first), 4))
				if link|1 == hash|1 && !yield(i) || link == 0 || link&1 != 0 {
					return
				}
			}
			return
		}
		addr := d.tags[elf.DT_HASH]
		bucketCount := m.Uint(addr, 4)
		if addr == 0 || bucketCount == 0 {
			return
		}
		var hash uint32
		for i := range len(name) {
			hash = hash<<4 + uint32(name[i])
			hash = (hash ^ hash>>24&0xf0) & 0x0fffffff
		}
		i := m.Uint(addr+8+4*(uint64(hash)%bucketCount), 4)
		// A damaged chain may be a circle.
		for left := min(m.Uint(addr+4, 4), m.Size()/4); i != 0 && left > 0 && yield(i); left-- {
			i = m.Uint(addr+8+4*(bucketCount+i), 4)
		}
	}
}

func (d *dynamic) definitions(name string) iter.Seq2[uint64, Symbol] {
	return func(yield func(uint64, Symbol) bool) {
		for i := range d.candidates(name) {
			if e := d.entry(i); e.defined() && d.name(uint64(e.name)) == name && !yield(i, e.symbol(name, true)) {
				return
			}
		}
	}
}

// Soname returns the name that the library gives itself, or nothing.
func (b *Binary) Soname() string {
	d := b.dynamic()
	if offset, ok := d.tags[elf.DT_SONAME]; ok {
		return d.name(offset)
	}
	return ""
}

// Relro returns the range that the loader makes read-only once it has relocated it.
func (b *Binary) Relro() (addr, size uint64) {
	p := b.image.Prog(elf.PT_GNU_RELRO)
	return p.Vaddr, p.Memsz
}

// Needed returns the libraries that the binary depends on directly.
func (b *Binary) Needed() (names []string) {
	d := b.dynamic()
	for _, offset := range d.needed {
		names = append(names, d.name(offset))
	}
	return names
}

// DynamicTag returns the value of an entry of the dynamic section.
func (b *Binary) DynamicTag(tag elf.DynTag) (uint64, bool) {
	value, ok := b.dynamic().tags[tag]
	return value, ok
}

// Exported returns the default version of a symbol that .dynsym defines.
func (b *Binary) Exported(name string) (Symbol, bool) {
	d := b.dynamic()
	for i, s := range d.definitions(name) {
		if !d.hidden(i) {
			return s, true
		}
	}
	return Symbol{}, false
}

// ExportedVersions returns every version of a symbol that .dynsym defines. Versions may share an address.
func (b *Binary) ExportedVersions(name string) (versions []Symbol) {
	for _, s := range b.dynamic().definitions(name) {
		versions = append(versions, s)
	}
	return versions
}

// Imports yields the symbols that the binary expects other modules to define.
func (b *Binary) Imports() iter.Seq[string] {
	d := b.dynamic()
	return func(yield func(string) bool) {
		// Linkers put them before the hashed symbols, which in a large library are a hundred times as many.
		count := d.count()
		if buckets, first, _, _ := d.gnuHash(); buckets != 0 && b.Soname() != "" {
			count = min(count, first)
		}
		for i := range min(count, d.image.Size()/symbolSize(d.image)) {
			if e := d.entry(i); e.section == elf.SHN_UNDEF && e.name != 0 && !yield(d.name(uint64(e.name))) {
				return
			}
		}
	}
}
