// Package unwind recovers call stacks from registers and stack bytes. It is internal to ortrace and may change in any
// release.
//
// A binary's call frame information has a row for each address. The row gives the frame's CFA, which is the caller's
// stack pointer, and a rule to recover each of the caller's registers. Rows are worked out as they are needed, so that
// opening a large library costs nothing. Code without a table gets its rows from its instructions, or a guess.
package unwind

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
	"sync"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

// maxCachedRows bounds the memory of one table to a few tens of megabytes.
const maxCachedRows = 1 << 15

// Source says where a binary keeps its call frame information. Any part may be
// missing. Addresses are link-time addresses.
type Source struct {
	// Read returns up to n bytes of the binary.
	Read func(addr, n uint64) []byte
	// Header and HeaderSize locate .eh_frame_hdr.
	Header, HeaderSize uint64
	// EHFrame is called only when the header is missing or unusable.
	EHFrame func() (addr uint64, data []byte)
	// DebugFrame is called only for an address that .eh_frame does not cover.
	DebugFrame func() []byte
	// FunctionStart finds a function by its symbol. It is called only for code that no entry covers.
	FunctionStart func(addr uint64) (start uint64, ok bool)
	// Entry is the address of the program's first instruction.
	Entry uint64
	// Go says that the binary holds Go code.
	Go bool
}

// Table answers how to leave the frame at an address. It is safe for concurrent use.
type Table struct {
	arch       *arch.Arch
	source     Source
	header     func() []byte // the sorted pairs of .eh_frame_hdr
	ehFrame    func() index
	debugFrame func() index

	rows     cache[uint64, *row] // nil where no entry covers the address
	inferred cache[route, inference]
}

// cache remembers answers, and starts afresh when it is full.
type cache[K comparable, V any] struct {
	mu      sync.RWMutex
	answers map[K]V
}

func (c *cache[K, V]) get(key K, compute func() V) V {
	c.mu.RLock()
	answer, known := c.answers[key]
	c.mu.RUnlock()
	if known {
		return answer
	}
	answer = compute()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answers == nil || len(c.answers) >= maxCachedRows {
		c.answers = map[K]V{}
	}
	c.answers[key] = answer
	return answer
}

// index is a frame section with its entries sorted by address.
type index struct {
	section
	spans []span
}

type span struct{ start, offset uint64 }

// NewTable returns a table that reads nothing until it is used.
func NewTable(a *arch.Arch, source Source) *Table {
	t := &Table{arch: a, source: source}
	t.header = sync.OnceValue(t.readHeader)
	t.ehFrame = sync.OnceValue(func() index {
		if source.EHFrame == nil {
			return index{}
		}
		addr, data := source.EHFrame()
		return t.scan(addr, data, false)
	})
	t.debugFrame = sync.OnceValue(func() index {
		if source.DebugFrame == nil {
			return index{}
		}
		return t.scan(0, source.DebugFrame(), true)
	})
	return t
}

func (t *Table) readHeader() []byte {
	if t.source.HeaderSize == 0 {
		return nil
	}
	c := cursor.Cursor{Data: t.source.Read(t.source.Header, t.source.HeaderSize)}
	version, pointerEncoding := c.Byte(), c.Byte()
	countEncoding, pairEncoding := c.Byte(), c.Byte()
	s := section{word: t.arch.WordSize}
	s.pointer(&c, pointerEncoding, 0)
	count := s.pointer(&c, countEncoding, 0)
	searchable := version == 1 && pairEncoding == encodingDataRelative|encodingSigned4
	if !searchable || count == 0 || count > uint64(len(c.Data)) {
		return nil
	}
	return c.Bytes(8 * count)
}

func (t *Table) scan(base uint64, data []byte, debug bool) index {
	x := index{section: section{word: t.arch.WordSize, debug: debug, read: func(addr, n uint64) []byte {
		c := cursor.At(data, addr-base)
		return c.Bytes(min(n, uint64(len(data)-c.Pos)))
	}}}
	for c := (cursor.Cursor{Data: data}); c.More(); {
		offset := base + uint64(c.Pos)
		length, _ := c.Length()
		c.Bytes(length)
		// The linker leaves the entries of discarded functions at address zero.
		if f, ok := x.fde(offset); ok && f.start != 0 && f.end > f.start {
			x.spans = append(x.spans, span{f.start, offset})
		}
	}
	slices.SortFunc(x.spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return x
}

func (x index) find(addr uint64) (fde, bool) {
	i := sort.Search(len(x.spans), func(i int) bool { return x.spans[i].start > addr })
	if i == 0 {
		return fde{}, false
	}
	return x.fde(x.spans[i-1].offset)
}

func (t *Table) findEH(addr uint64) (fde, bool) {
	pairs := t.header()
	if pairs == nil {
		return t.ehFrame().find(addr)
	}
	s := section{word: t.arch.WordSize, read: t.source.Read}
	at := func(offset int) uint64 {
		return t.source.Header + uint64(int32(binary.LittleEndian.Uint32(pairs[offset:])))
	}
	i := sort.Search(len(pairs)/8, func(i int) bool { return at(8*i) > addr })
	if i == 0 {
		return fde{}, false
	}
	return s.fde(at(8*i - 4))
}

func (t *Table) find(addr uint64) (fde, bool) {
	if f, ok := t.findEH(addr); ok && f.start <= addr && addr < f.end {
		return f, true
	}
	if f, ok := t.debugFrame().find(addr); ok && addr < f.end {
		return f, true
	}
	return fde{}, false
}

// Extent returns the addresses that the entry for addr covers: a function, or one part of it.
func (t *Table) Extent(addr uint64) (start, end uint64, ok bool) {
	f, ok := t.find(addr)
	return f.start, f.end, ok
}

func (t *Table) row(addr uint64) *row {
	if t == nil {
		return nil
	}
	return t.rows.get(addr, func() *row {
		f, ok := t.find(addr)
		if !ok {
			return nil
		}
		r := f.rowAt(addr, t.arch)
		if r != nil {
			r.golang = t.hasGoFrames() && f.section.debug
		}
		return r
	})
}

func (t *Table) hasGoFrames() bool { return t.source.Go && t.arch.GoKeepsFP }
