// Package debuginfo answers two questions from DWARF 2 to 5: which source frames
// are at an address, and which variable starts at one.
//
// debug/dwarf needs every section inflated and parses every unit's header and
// abbreviations before its first answer, which for libc alone takes longer than
// tracing a short program. This reader touches one unit for each question.
package debuginfo

import (
	"cmp"
	"slices"
	"sort"
	"sync"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
	"github.com/ortrace/ortrace/symbolize/internal/elfimage"
)

// maxReferences bounds a chain of references between entries, which damage can make circular.
const maxReferences = 16

// Info is the DWARF of one file. It is safe for concurrent use.
type Info struct {
	info, abbrev, aranges, line, ranges, rnglists *elfimage.Section
	str, lineStr, strOffsets, addr                *elfimage.Section
	supplement                                    func() *Info

	mu       sync.Mutex
	units    map[uint64]*unit
	starts   []uint64 // of the units walked so far, and of the one after them
	declared func() extents
	derived  func() extents

	variables map[location]uint64 // to the offset of the entry
	searched  int                 // how many units are in variables
}

// New returns the DWARF of image, or nil if it has none. supplement opens the
// file into which dwz moved shared entries, and may return nil.
func New(image *elfimage.Image, supplement func() *elfimage.Image) *Info {
	if image == nil || image.Section(".debug_info") == nil {
		return nil
	}
	s := image.Section
	d := &Info{
		info: s(".debug_info"), abbrev: s(".debug_abbrev"), aranges: s(".debug_aranges"), line: s(".debug_line"),
		ranges: s(".debug_ranges"), rnglists: s(".debug_rnglists"), str: s(".debug_str"), lineStr: s(".debug_line_str"),
		strOffsets: s(".debug_str_offsets"), addr: s(".debug_addr"),
		units: map[uint64]*unit{}, starts: []uint64{0}, variables: map[location]uint64{},
	}
	d.supplement = sync.OnceValue(func() *Info {
		other := supplement()
		if other == nil {
			return nil
		}
		// A supplement may hold strings and no entries.
		return cmp.Or(New(other, func() *elfimage.Image { return nil }), &Info{str: other.Section(".debug_str"), starts: []uint64{0}})
	})
	d.declared = sync.OnceValue(d.readAranges)
	d.derived = sync.OnceValue(d.readUnitRanges)
	return d
}

// parse runs read on a structure of unknown length, with more bytes until it succeeds.
func parse(s *elfimage.Section, offset, size uint64, read func(*cursor.Cursor)) bool {
	for ; ; size *= 8 {
		c := cursor.Cursor{Data: s.Read(offset, size)}
		read(&c)
		if !c.Failed || uint64(len(c.Data)) < size || size > 4<<20 {
			return !c.Failed
		}
	}
}

func uintAt(s *elfimage.Section, offset uint64, size int) uint64 {
	c := cursor.Cursor{Data: s.Read(offset, uint64(size))}
	return c.Uint(size)
}

// extent is a range of addresses and the offset of what describes it.
type extent struct {
	start, end, offset uint64
	reach              uint64 // the greatest end so far
}

type extents []extent

// add ignores code that the linker discarded, whose address it sets to 0, 1 or about -1.
func (x *extents) add(start, end, offset uint64) {
	if start > 1 && start < end {
		*x = append(*x, extent{start: start, end: end, offset: offset})
	}
}

func (x extents) sorted() extents {
	// Among duplicates, as from an inline function in many units, find meets the linker's choice first.
	slices.SortFunc(x, func(a, b extent) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.offset, a.offset)) })
	var reach uint64
	for i := range x {
		reach = max(reach, x[i].end)
		x[i].reach = reach
	}
	return x
}

func (x extents) find(addr uint64) (offset uint64, ok bool) {
	for i := sort.Search(len(x), func(i int) bool { return x[i].start > addr }) - 1; i >= 0 && x[i].reach > addr; i-- {
		if x[i].end > addr {
			return x[i].offset, true
		}
	}
	return 0, false
}

func (d *Info) readAranges() (x extents) {
	for c := (cursor.Cursor{Data: d.aranges.Data()}); c.More(); {
		start := c.Pos
		length, offsetSize := c.Length()
		header := c.Pos - start
		set := cursor.Cursor{Data: c.Bytes(length)}
		set.Uint(2) // version
		offset, size := set.Uint(offsetSize), int(set.Byte())
		if set.Byte() != 0 || size != 4 && size != 8 {
			continue
		}
		for set.Bytes(uint64(-(header + set.Pos) & (2*size - 1))); set.More(); {
			addr := set.Uint(size)
			x.add(addr, addr+set.Uint(size), offset)
		}
	}
	return x.sorted()
}

// readUnitRanges covers the units that .debug_aranges omits, which with clang is all of them.
func (d *Info) readUnitRanges() (x extents) {
	declared := map[uint64]bool{}
	for _, e := range d.declared() {
		declared[e.offset] = true
	}
	for i := 0; d.walkTo(i); i++ {
		if offset := d.starts[i]; !declared[offset] {
			if u := d.readUnit(offset); u != nil {
				u.addRanges(&x, &u.root, offset)
			}
		}
	}
	return x.sorted()
}

// walkTo reports whether there is a unit number i, and finds where it starts and ends.
func (d *Info) walkTo(i int) bool {
	for len(d.starts) <= i+1 {
		last := d.starts[len(d.starts)-1]
		c := cursor.Cursor{Data: d.info.Read(last, 12)}
		length, _ := c.Length()
		if length == 0 || length > 1<<40 {
			return false
		}
		d.starts = append(d.starts, last+uint64(c.Pos)+length)
	}
	return true
}

func (d *Info) unit(offset uint64) *unit {
	u, known := d.units[offset]
	if !known {
		u = d.readUnit(offset)
		d.units[offset] = u
	}
	return u
}

// entryAt returns the entry at an offset in .debug_info, or nil.
func (d *Info) entryAt(offset uint64) *entry {
	for d.starts[len(d.starts)-1] <= offset {
		if !d.walkTo(len(d.starts) - 1) {
			return nil
		}
	}
	start := d.starts[sort.Search(len(d.starts), func(i int) bool { return d.starts[i] > offset })-1]
	return d.unit(start).entryAt(offset - start)
}
