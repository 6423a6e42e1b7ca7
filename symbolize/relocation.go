package symbolize

import (
	"debug/elf"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

// RelocKind is what the loader writes into a slot.
type RelocKind uint8

// The kinds of dynamic relocation.
const (
	Unknown          RelocKind = iota
	Relative                   // the load bias plus the addend
	Address                    // a symbol's address plus the addend
	JumpSlot                   // a function's address, perhaps lazily
	Copy                       // a copy of another module's variable
	IRelative                  // the result of the resolver at the addend
	TLSModule                  // a module's TLS id
	TLSOffset                  // an offset in a module's TLS block
	TLSPointerOffset           // an offset from the thread pointer
	TLSDesc                    // a TLS descriptor
)

// relocKinds is filled by the file of each processor.
var relocKinds = map[*arch.Arch]map[uint64]RelocKind{}

// Relocation is a dynamic relocation.
type Relocation struct {
	Addr   uint64
	Kind   RelocKind
	Symbol string
	// Value is the symbol's own value, if Defined says that this binary defines it.
	Value   uint64
	Defined bool
	Addend  int64
}

type relocations struct {
	slots  map[uint64]relocEntry
	packed []byte // DT_RELR
}

type relocEntry struct {
	info     uint64
	addend   int64
	implicit bool // the addend is in the slot
}

func (b *Binary) readRelocations() *relocations {
	const dtRelrSize, dtRelr = 35, 36
	tags, w := b.dynamic().tags, b.arch.WordSize
	r := &relocations{
		slots:  make(map[uint64]relocEntry, min(tags[elf.DT_RELASZ], b.image.Size())/24),
		packed: b.image.At(tags[dtRelr], tags[dtRelrSize]),
	}
	add := func(table []byte, implicit bool) {
		for c := (cursor.Cursor{Data: table}); c.More(); {
			addr, e := c.Uint(w), relocEntry{info: c.Uint(w), implicit: implicit}
			if !implicit {
				e.addend = c.Int(w)
			}
			if e.info != 0 && !c.Failed {
				r.slots[addr] = e
			}
		}
	}
	add(b.image.At(tags[elf.DT_RELA], tags[elf.DT_RELASZ]), false) //nolint:misspell // The ELF tag is spelled so.
	add(b.image.At(tags[elf.DT_REL], tags[elf.DT_RELSZ]), true)
	add(b.image.At(tags[elf.DT_JMPREL], tags[elf.DT_PLTRELSZ]), tags[elf.DT_PLTREL] == uint64(elf.DT_REL))
	if len(tags) == 0 {
		// A static executable applies these itself, to choose among versions of memcpy and the like.
		add(b.image.Section(".rela.plt").Data(), false)
		add(b.image.Section(".rel.plt").Data(), true)
	}
	return r
}

// packs searches DT_RELR: an even word is a slot, and an odd one is a bitmap of the slots that follow.
func (r *relocations) packs(addr, word uint64) bool {
	var next uint64
	for c := (cursor.Cursor{Data: r.packed}); c.More() && next <= addr; {
		entry := c.Uint(int(word))
		if entry&1 == 0 {
			if entry == addr {
				return true
			}
			next = entry + word
			continue
		}
		if (addr-next)%word == 0 && entry>>1>>((addr-next)/word)&1 != 0 {
			return true
		}
		next += (8*word - 1) * word
	}
	return false
}

// Relocation returns the dynamic relocation of the slot at addr.
func (b *Binary) Relocation(addr uint64) (Relocation, bool) {
	all, w := b.relocations(), b.arch.WordSize
	e, ok := all.slots[addr]
	if !ok {
		if !all.packs(addr, uint64(w)) {
			return Relocation{}, false
		}
		return Relocation{Addr: addr, Kind: Relative, Addend: int64(b.image.Uint(addr, w))}, true
	}
	index, kind := e.info>>32, e.info&0xffffffff
	if w == 4 {
		index, kind = e.info>>8, e.info&0xff
	}
	r := Relocation{Addr: addr, Kind: relocKinds[b.arch][kind], Addend: e.addend}
	if e.implicit {
		switch r.Kind {
		case Relative, IRelative:
			r.Addend = int64(b.image.Uint(addr, w))
		case TLSDesc:
			r.Addend = int64(int32(b.image.Uint(addr+uint64(w), w)))
		case Address, TLSOffset, TLSPointerOffset:
			r.Addend = int64(int32(b.image.Uint(addr, w)))
		}
	}
	if index != 0 {
		d := b.dynamic()
		s := d.entry(index)
		r.Symbol, r.Defined = d.name(uint64(s.name)), s.defined()
		if r.Defined {
			r.Value = s.addr
		}
	}
	return r, true
}

// Pointer returns the address that the word at addr holds once the binary is loaded, or 0 if that is in another module.
func (b *Binary) Pointer(addr uint64) uint64 {
	switch r, relocated := b.Relocation(addr); {
	case !relocated:
		return b.image.Uint(addr, b.arch.WordSize)
	case r.Kind == Relative || r.Defined:
		return r.Value + uint64(r.Addend)
	}
	return 0
}
