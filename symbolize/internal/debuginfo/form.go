package debuginfo

import (
	"github.com/ortrace/ortrace/symbolize/internal/cursor"
	"github.com/ortrace/ortrace/symbolize/internal/elfimage"
)

// The encodings of attribute values.
const (
	formAddr          = 0x01
	formBlock2        = 0x03
	formBlock4        = 0x04
	formData2         = 0x05
	formData4         = 0x06
	formData8         = 0x07
	formString        = 0x08
	formBlock         = 0x09
	formBlock1        = 0x0a
	formData1         = 0x0b
	formFlag          = 0x0c
	formSdata         = 0x0d
	formStrp          = 0x0e
	formUdata         = 0x0f
	formRefAddr       = 0x10
	formRef1          = 0x11
	formRef2          = 0x12
	formRef4          = 0x13
	formRef8          = 0x14
	formRefUdata      = 0x15
	formIndirect      = 0x16
	formSecOffset     = 0x17
	formExprloc       = 0x18
	formFlagPresent   = 0x19
	formStrx          = 0x1a
	formAddrx         = 0x1b
	formRefSup4       = 0x1c
	formStrpSup       = 0x1d
	formData16        = 0x1e
	formLineStrp      = 0x1f
	formRefSig8       = 0x20
	formImplicitConst = 0x21
	formLoclistx      = 0x22
	formRnglistx      = 0x23
	formRefSup8       = 0x24
	formStrx1         = 0x25
	formStrx2         = 0x26
	formStrx3         = 0x27
	formStrx4         = 0x28
	formAddrx1        = 0x29
	formAddrx2        = 0x2a
	formAddrx3        = 0x2b
	formAddrx4        = 0x2c
	formGNURefAlt     = 0x1f20
	formGNUStrpAlt    = 0x1f21
)

// value is an attribute as it is encoded. Its form is zero if it is absent.
type value struct {
	form, number uint64
	bytes        []byte
}

// format holds what the size of a value depends on.
type format struct {
	version              uint64
	addrSize, offsetSize int
}

// size returns the length of a value, or -1 if that varies.
func (f format) size(form uint64) int {
	switch form {
	case formFlagPresent, formImplicitConst:
		return 0
	case formData1, formFlag, formRef1, formStrx1, formAddrx1:
		return 1
	case formData2, formRef2, formStrx2, formAddrx2:
		return 2
	case formStrx3, formAddrx3:
		return 3
	case formData4, formRef4, formRefSup4, formStrx4, formAddrx4:
		return 4
	case formData8, formRef8, formRefSup8, formRefSig8:
		return 8
	case formData16:
		return 16
	case formAddr:
		return f.addrSize
	case formRefAddr:
		if f.version == 2 {
			return f.addrSize
		}
		return f.offsetSize
	case formStrp, formSecOffset, formStrpSup, formLineStrp, formGNURefAlt, formGNUStrpAlt:
		return f.offsetSize
	}
	return -1
}

func (f format) read(c *cursor.Cursor, form uint64) value {
	if form == formIndirect {
		form = c.ULEB()
	}
	v := value{form: form}
	if size := f.size(form); size >= 0 {
		v.number = c.Uint(size)
		return v
	}
	switch form {
	case formUdata, formRefUdata, formStrx, formAddrx, formLoclistx, formRnglistx:
		v.number = c.ULEB()
	case formSdata:
		v.number = uint64(c.SLEB())
	case formString:
		v.bytes = c.CString()
	case formBlock, formExprloc:
		v.bytes = c.Bytes(c.ULEB())
	case formBlock1:
		v.bytes = c.Bytes(c.Uint(1))
	case formBlock2:
		v.bytes = c.Bytes(c.Uint(2))
	case formBlock4:
		v.bytes = c.Bytes(c.Uint(4))
	default:
		c.Fail()
	}
	return v
}

func (v value) isConstant() bool {
	switch v.form {
	case formData1, formData2, formData4, formData8, formSdata, formUdata, formImplicitConst:
		return true
	}
	return false
}

func (u *unit) string(v value) (text string) {
	var table *elfimage.Section
	switch v.form {
	case formString:
		return string(v.bytes)
	case formStrp:
		table = u.file.str
	case formLineStrp:
		table = u.file.lineStr
	case formStrx, formStrx1, formStrx2, formStrx3, formStrx4:
		table = u.file.str
		v.number = uintAt(u.file.strOffsets, u.root.attrs[attrStrOffsetsBase].number+v.number*uint64(u.offsetSize), u.offsetSize)
	case formStrpSup, formGNUStrpAlt:
		if other := u.file.supplement(); other != nil {
			table = other.str
		}
	}
	parse(table, v.number, 128, func(c *cursor.Cursor) { text = string(c.CString()) })
	return text
}

func (u *unit) address(v value) uint64 {
	if v.form == formAddr || v.form == 0 {
		return v.number
	}
	return u.indexedAddress(v.number)
}

func (u *unit) indexedAddress(i uint64) uint64 {
	return uintAt(u.file.addr, u.root.attrs[attrAddrBase].number+i*uint64(u.addrSize), u.addrSize)
}

// follow returns the entry that a reference points to, or nil.
func (u *unit) follow(v value) *entry {
	switch v.form {
	case formRef1, formRef2, formRef4, formRef8, formRefUdata:
		return u.entryAt(v.number)
	case formRefAddr:
		return u.file.entryAt(v.number)
	case formRefSup4, formRefSup8, formGNURefAlt:
		if other := u.file.supplement(); other != nil {
			return other.entryAt(v.number)
		}
	}
	return nil
}

// The kinds of entry in .debug_rnglists.
const (
	rangeEnd = iota
	rangeBaseIndex
	rangeStartIndexEndIndex
	rangeStartIndexLength
	rangeOffsets
	rangeBase
	rangeStartEnd
	rangeStartLength
)

// addRanges adds the code of e to x, under an offset.
func (u *unit) addRanges(x *extents, e *entry, offset uint64) {
	list, high := e.attrs[attrRanges], e.attrs[attrHighPC]
	if list.form == 0 {
		if low := u.address(e.attrs[attrLowPC]); high.isConstant() {
			x.add(low, low+high.number, offset)
		} else {
			x.add(low, u.address(high), offset)
		}
		return
	}
	if list.form == formRnglistx {
		base := u.root.attrs[attrRnglistsBase].number
		list.number = base + uintAt(u.file.rnglists, base+list.number*uint64(u.offsetSize), u.offsetSize)
	}
	section, read := u.file.rnglists, u.readRnglist
	if u.version < 5 {
		section, read = u.file.ranges, u.readRanges
	}
	before := len(*x)
	parse(section, list.number, 256, func(c *cursor.Cursor) {
		*x = (*x)[:before]
		read(c, u.address(u.root.attrs[attrLowPC]), func(start, end uint64) { x.add(start, end, offset) })
	})
}

func (u *unit) readRanges(c *cursor.Cursor, base uint64, add func(start, end uint64)) {
	for {
		switch start, end := c.Uint(u.addrSize), c.Uint(u.addrSize); {
		case start == 0 && end == 0:
			return
		case start == 1<<(8*u.addrSize)-1:
			base = end
		default:
			add(base+start, base+end)
		}
	}
}

func (u *unit) readRnglist(c *cursor.Cursor, base uint64, add func(start, end uint64)) {
	for discarded := false; ; {
		switch c.Byte() {
		case rangeBaseIndex:
			base = u.indexedAddress(c.ULEB())
			discarded = base == 0
		case rangeBase:
			base = c.Uint(u.addrSize)
			discarded = base == 0
		case rangeOffsets:
			if start, end := c.ULEB(), c.ULEB(); !discarded {
				add(base+start, base+end)
			}
		case rangeStartIndexEndIndex:
			add(u.indexedAddress(c.ULEB()), u.indexedAddress(c.ULEB()))
		case rangeStartIndexLength:
			start := u.indexedAddress(c.ULEB())
			add(start, start+c.ULEB())
		case rangeStartEnd:
			add(c.Uint(u.addrSize), c.Uint(u.addrSize))
		case rangeStartLength:
			start := c.Uint(u.addrSize)
			add(start, start+c.ULEB())
		default:
			return
		}
	}
}
