package symbolize

import (
	"cmp"
	"debug/gosym"
	"sync"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

// goTable is the table that the Go runtime keeps for its own tracebacks, and that stripping leaves.
type goTable struct {
	mu    sync.Mutex // gosym fills caches as it answers
	table *gosym.Table
}

func (b *Binary) readGoTable() *goTable {
	const (
		magicGo118 = 0xfffffff0
		// The positions, in words, of the start of Go's text in the table's header and in runtime.moduledata.
		headerText, moduleText = 2, 22
	)
	section := cmp.Or(b.image.Section(".gopclntab"), b.image.Section(".data.rel.ro.gopclntab"))
	c := cursor.Cursor{Data: section.Data()}
	magic, _, count := c.Uint(4), c.Uint(4), c.Uint(b.arch.WordSize)
	if c.Failed || count > uint64(len(c.Data))/8 {
		return &goTable{}
	}
	// With cgo, C code comes first in .text. Go 1.26 moved the start of its own out of the header.
	word := uint64(b.arch.WordSize)
	var text uint64
	if module := b.image.Section(".go.module"); module != nil {
		text = b.Pointer(module.Addr + moduleText*word)
	} else if magic&^1 == magicGo118 {
		text = b.Pointer(section.Addr + 8 + headerText*word)
	}
	table, _ := gosym.NewTable(nil, gosym.NewLineTable(c.Data, text))
	return &goTable{table: table}
}

func (g *goTable) function(addr uint64) (Symbol, bool) {
	if g.table == nil {
		return Symbol{}, false
	}
	f := g.table.PCToFunc(addr)
	if f == nil || f.Sym == nil {
		return Symbol{}, false
	}
	return Symbol{Name: f.Name, Addr: f.Entry, Size: f.End - f.Entry, Kind: Func}, true
}

func (g *goTable) line(addr uint64) (file string, line int) {
	if g.table == nil {
		return "", 0
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	file, line, _ = g.table.PCToLine(addr)
	return file, max(line, 0)
}
