package insn

import (
	"bytes"
	"encoding/binary"
)

// The opcodes that the patterns look for.
const (
	x86Call     = 0xe8
	x86Jump     = 0xe9
	x86Indirect = 0xff
	x86Bound    = 0xf2
)

func (x *x86) CallBefore(code Code, ret uint64) (Inst, bool) {
	// The tail of one call can read as another, so the commonest and the least ambiguous lengths come first.
	for _, length := range []int{5, 6, 7, 3, 4, 2} {
		addr := ret - uint64(length)
		text := code(addr, length)
		if len(text) < length || !mayBeCall(text) {
			continue
		}
		in := x.Decode(code, addr)
		plausible := in.To.Class != Constant || length == 5 && len(code(in.Target, 1)) > 0
		if in.Kind == Call && in.Next == ret && plausible {
			return in, true
		}
	}
	return Inst{}, false
}

// mayBeCall spares the decoder most of the words that a search of the stack asks about.
func mayBeCall(text []byte) bool {
	return text[0] == x86Call || bytes.IndexByte(text[:len(text)-1], x86Indirect) >= 0
}

func (x *x86) Stub(code Code, addr uint64) (Operand, bool) {
	// This is asked of every jump's target, so the bytes are looked at first. An endbr may come before the jump.
	text := code(addr, 5)
	if len(text) == 5 && bytes.HasPrefix(text, []byte{0xf3, 0x0f, 0x1e}) {
		addr, text = addr+4, text[4:]
	}
	if len(text) == 0 || text[0] != x86Indirect && text[0] != x86Bound {
		return Operand{}, false
	}
	in := x.Decode(code, addr)
	return in.To, in.Linkage
}

// StartsThread knows that clone clears the frame pointer, as the ABI asks of the deepest frame,
// calls, and ends in a system call and hlt.
func (*x86) StartsThread(code Code, ret uint64) bool {
	const reach = 16
	const clearsFP, syscallHalt, interruptHalt = "\x31\xed", "\x0f\x05\xf4", "\xcd\x80\xf4"
	before, after := code(ret-reach, reach), code(ret, reach)
	halts := bytes.Contains(after, []byte(syscallHalt)) || bytes.Contains(after, []byte(interruptHalt))
	return halts && bytes.Contains(before, []byte(clearsFP))
}

// rel32 returns the address that the four bytes at i lead to, if they end an instruction.
func rel32(text []byte, base uint64, i int) uint64 {
	return base + uint64(i+4) + uint64(int32(binary.LittleEndian.Uint32(text[i:])))
}

func (*x86) JumpsInto(text []byte, base, start, end uint64) (places []uint64) {
	for i := 1; i+5 <= len(text); i++ {
		conditional := text[i-1] == 0x0f && text[i]&0xf0 == 0x80
		if text[i] != x86Jump && !conditional {
			continue
		}
		if to := rel32(text, base, i+1); start <= to && to < end {
			places = append(places, base+uint64(i))
		}
	}
	return places
}

// Mentions knows absolute addresses and those relative to the next instruction, but not i386's offsets from the GOT.
func (*x86) Mentions(text []byte, base uint64, targets []uint64) (places []uint64) {
	for i := 1; i+4 <= len(text); i++ {
		transfer, access := text[i-1] == x86Call || text[i-1] == x86Jump, text[i-1]&0xc7 == 0x05
		absolute, relative := uint64(binary.LittleEndian.Uint32(text[i:])), rel32(text, base, i)
		for _, target := range targets {
			// An immediate of 1 or 4 bytes may lie between an access's operand and the next instruction.
			gap := target - relative
			reaches := transfer && gap == 0 || access && (gap <= 1 || gap == 4)
			if reaches || absolute == target {
				places = append(places, base+uint64(i))
				break
			}
		}
	}
	return places
}

// AddressesOf knows x86-64's lea, whose opcode is followed by a byte for its registers and then by the distance.
func (x *x86) AddressesOf(text []byte, base, target uint64) (places []uint64) {
	const lea, length = 0x8d, 6
	for i := 0; x.wide() && i+length <= len(text); i++ {
		if text[i] == lea && rel32(text, base, i+2) == target {
			places = append(places, base+uint64(i))
		}
	}
	return places
}

// IndexOffset finds only offsets of 128 and more, which take four bytes.
func (*x86) IndexOffset(text []byte, offset uint32) int {
	return bytes.Index(text, binary.LittleEndian.AppendUint32(nil, offset))
}
