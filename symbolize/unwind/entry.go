package unwind

import (
	"bytes"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

// The pointer encodings of .eh_frame: a format in the low four bits, and a base above them.
const (
	encodingWord         = 0x00
	encodingULEB         = 0x01
	encodingUnsigned2    = 0x02
	encodingUnsigned4    = 0x03
	encodingUnsigned8    = 0x04
	encodingSLEB         = 0x09
	encodingSigned2      = 0x0a
	encodingSigned4      = 0x0b
	encodingSigned8      = 0x0c
	encodingPCRelative   = 0x10
	encodingDataRelative = 0x30
)

// section is an .eh_frame, read by address, or a .debug_frame, read by offset.
type section struct {
	read  func(addr, n uint64) []byte
	word  int
	debug bool
}

// cie holds what a group of frame descriptions have in common.
type cie struct {
	codeAlign     uint64
	dataAlign     int64
	returnAddress uint64
	encoding      byte
	augmented     bool
	signal        bool
	initial       []byte
}

// fde describes the frames of one range of code.
type fde struct {
	cie
	section    section
	start, end uint64
	program    []byte
	programAt  uint64
}

// pointer decodes a pointer. base is the address of the cursor's data.
func (s section) pointer(c *cursor.Cursor, encoding byte, base uint64) (value uint64) {
	here := base + uint64(c.Pos)
	switch format := encoding & 0x0f; format {
	case encodingWord:
		value = c.Uint(s.word)
	case encodingULEB:
		value = c.ULEB()
	case encodingSLEB:
		value = uint64(c.SLEB())
	case encodingUnsigned2, encodingUnsigned4, encodingUnsigned8:
		value = c.Uint(1 << (format - 1))
	case encodingSigned2, encodingSigned4, encodingSigned8:
		value = uint64(c.Int(1 << (format - 9)))
	default:
		c.Fail()
	}
	if encoding&0x70 == encodingPCRelative {
		value += here
	}
	return truncate(value, s.word)
}

func truncate(value uint64, word int) uint64 {
	if word == 4 {
		return uint64(uint32(value))
	}
	return value
}

// entry returns a cursor after the id of the entry at addr, and where its CIE is if it is an FDE.
func (s section) entry(addr uint64) (c cursor.Cursor, cieAt uint64, isCIE bool) {
	c.Data = s.read(addr, 12)
	length, idSize := c.Length()
	idAt := uint64(c.Pos)
	c = cursor.At(s.read(addr, idAt+length), idAt)
	if uint64(len(c.Data)) != idAt+length {
		c.Fail()
	}
	if s.debug {
		id := c.Uint(idSize)
		return c, id, id == truncate(^uint64(0), idSize)
	}
	id := c.Uint(4)
	return c, addr + idAt - id, id == 0
}

func (s section) cie(addr uint64) (common cie, ok bool) {
	c, _, isCIE := s.entry(addr)
	version, augmentation := c.Byte(), c.CString()
	if version >= 4 {
		c.Bytes(2) // the sizes of addresses and of segment selectors
	}
	common.codeAlign, common.dataAlign = c.ULEB(), c.SLEB()
	if version == 1 {
		common.returnAddress = uint64(c.Byte())
	} else {
		common.returnAddress = c.ULEB()
	}
	// Each letter after a z stands for a feature, whose data follow in the same order.
	var data cursor.Cursor
	augmentation, common.augmented = bytes.CutPrefix(augmentation, []byte("z"))
	if common.augmented {
		data.Data = c.Bytes(c.ULEB())
	}
	for _, letter := range augmentation {
		switch letter {
		case 'R':
			common.encoding = data.Byte()
		case 'P':
			s.pointer(&data, data.Byte(), 0)
		case 'L':
			data.Byte()
		case 'S':
			common.signal = true
		case 'B', 'G': // which key signs return addresses, and that the stack is tagged
		default:
			return cie{}, false
		}
	}
	common.initial = c.Data[c.Pos:]
	return common, isCIE && !c.Failed && !data.Failed
}

func (s section) fde(addr uint64) (f fde, ok bool) {
	c, cieAt, isCIE := s.entry(addr)
	if isCIE || c.Failed {
		return fde{}, false
	}
	f.section = s
	f.cie, ok = s.cie(cieAt)
	f.start = s.pointer(&c, f.encoding, addr)
	f.end = f.start + s.pointer(&c, f.encoding&0x0f, 0)
	if f.augmented {
		c.Bytes(c.ULEB())
	}
	f.program, f.programAt = c.Data[c.Pos:], addr+uint64(c.Pos)
	return f, ok && !c.Failed
}
