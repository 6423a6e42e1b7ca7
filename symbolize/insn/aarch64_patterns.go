package insn

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
)

func (a a64) CallBefore(code Code, ret uint64) (Inst, bool) {
	// This spares the decoder most of the words that a search of the stack asks about.
	if w := a64At(code, ret-a64Size); !w.is(0xfc000000, 0x94000000) && !w.is(0xfe000000, 0xd6000000) {
		return Inst{}, false
	}
	if in := a.Decode(code, ret-a64Size); in.Kind == Call {
		return in, true
	}
	return Inst{}, false
}

// Stub knows "adrp x16, page; ldr x17, [x16, offset]", which may come after a bti and leads on to "br x17".
func (a64) Stub(code Code, addr uint64) (Operand, bool) {
	if a64At(code, addr).isLandingPad() {
		addr += a64Size
	}
	page := a64At(code, addr)
	if !page.isPage() || page.reg(rd) != arch.X16 {
		return Operand{}, false
	}
	load := a64At(code, addr+a64Size)
	slot := memory(arch.NoReg, int64(page.page(addr))+8*load.bits(21, 10), 8)
	slot.Relative = true
	return slot, load.is(0xffc003ff, 0xf9400211)
}

// StartsThread knows that clone ends the thread as soon as its call returns.
func (a64) StartsThread(code Code, ret uint64) bool {
	const exitNumber, systemCall = 0xd2800ba8, 0xd4000001
	return a64At(code, ret) == exitNumber && a64At(code, ret+a64Size) == systemCall
}

// a64Words yields the words of text, which is at base, with their addresses.
func a64Words(text []byte, base uint64) iter.Seq2[uint64, a64Word] {
	return func(yield func(uint64, a64Word) bool) {
		for i := int(-base % a64Size); i+a64Size <= len(text); i += a64Size {
			if !yield(base+uint64(i), a64Word(binary.LittleEndian.Uint32(text[i:]))) {
				return
			}
		}
	}
}

// JumpsInto knows b alone. A conditional branch does not reach from one section to another.
func (a64) JumpsInto(text []byte, base, start, end uint64) (places []uint64) {
	for addr, w := range a64Words(text, base) {
		if to := addr + uint64(w.signed(25, 0)*a64Size); w.is(0xfc000000, 0x14000000) && start <= to && to < end {
			places = append(places, addr)
		}
	}
	return places
}

// a64Reference is an address that an adrp and a later instruction make between them.
type a64Reference struct {
	// from is the place of the adrp.
	from, to uint64
	// accessed says that the second is a load or a store, and no addition.
	accessed bool
}

// a64References pairs each use of a register as a base with the latest adrp into it.
func a64References(text []byte, base uint64) iter.Seq[a64Reference] {
	const reach = 1024 * a64Size
	return func(yield func(a64Reference) bool) {
		var pages [32]a64Reference
		for addr, w := range a64Words(text, base) {
			ref := pages[w.reg(rn)]
			switch {
			case w.isPage():
				pages[w.reg(rd)] = a64Reference{from: addr, to: w.page(addr)}
				continue
			case ref.from == 0 || addr-ref.from > reach:
				continue
			case w.is(0xffc00000, 0x91000000):
				ref.to += uint64(w.bits(21, 10))
			case w.is(0x3b000000, 0x39000000):
				ref.to, ref.accessed = ref.to+uint64(w.bits(21, 10)*int64(w.accessSize())), true
			default:
				continue
			}
			if overwrites := w.reg(rd) == w.reg(rn) && (!ref.accessed || w.has(22)); overwrites {
				pages[w.reg(rd)] = a64Reference{}
			}
			if !yield(ref) {
				return
			}
		}
	}
}

// Mentions allows for gcc's anchors: it takes one address for a file's variables, and reaches each by a small offset.
func (a64) Mentions(text []byte, base uint64, targets []uint64) (places []uint64) {
	const anchorReach = 4096
	for addr, w := range a64Words(text, base) {
		if w.is(0x7c000000, 0x14000000) && slices.Contains(targets, addr+uint64(w.signed(25, 0)*a64Size)) {
			places = append(places, addr)
		}
	}
	var anchored []uint64
	for ref := range a64References(text, base) {
		inCode := ref.to-base < uint64(len(text))
		mayReach := func(target uint64) bool { return target-ref.to < anchorReach }
		if slices.Contains(targets, ref.to) {
			places = append(places, ref.from)
		} else if !ref.accessed && !inCode && slices.ContainsFunc(targets, mayReach) {
			anchored = append(anchored, ref.from)
		}
	}
	return append(places, anchored...)
}

func (a64) AddressesOf(text []byte, base, target uint64) (places []uint64) {
	for ref := range a64References(text, base) {
		if ref.to == target && !ref.accessed {
			places = append(places, ref.from)
		}
	}
	return places
}

// IndexOffset knows the load of one word. It is not told where text lies, so it looks at every byte.
func (a64) IndexOffset(text []byte, offset uint32) int {
	for i := 0; i+a64Size <= len(text); i++ {
		w := a64Word(binary.LittleEndian.Uint32(text[i:]))
		if w.is(0xffc00000, 0xf9400000) && 8*w.bits(21, 10) == int64(offset) {
			return i
		}
	}
	return -1
}
