// Package cursor reads the little-endian encodings of ELF and DWARF from bytes
// that may be damaged.
package cursor

import "bytes"

// Cursor reads from Data at Pos. A read past the end sets Failed, moves to the
// end and yields zero, so a parser checks once, after a group of reads.
type Cursor struct {
	Data   []byte
	Pos    int
	Failed bool
}

// At returns a cursor on data at offset pos.
func At(data []byte, pos uint64) Cursor {
	c := Cursor{Data: data}
	c.Bytes(pos)
	return c
}

// More reports whether any bytes remain.
func (c *Cursor) More() bool { return c.Pos < len(c.Data) }

// Fail marks the data as damaged.
func (c *Cursor) Fail() { c.Pos, c.Failed = len(c.Data), true }

// Bytes returns the next n bytes.
func (c *Cursor) Bytes(n uint64) []byte {
	if n > uint64(len(c.Data)-c.Pos) {
		c.Fail()
		return nil
	}
	c.Pos += int(n)
	return c.Data[c.Pos-int(n) : c.Pos : c.Pos]
}

// Byte returns the next byte.
func (c *Cursor) Byte() byte {
	if !c.More() {
		c.Fail()
		return 0
	}
	c.Pos++
	return c.Data[c.Pos-1]
}

// Uint returns an unsigned integer of size bytes.
func (c *Cursor) Uint(size int) (value uint64) {
	for i, b := range c.Bytes(uint64(size)) {
		value |= uint64(b) << (8 * i)
	}
	return value
}

// Int returns a signed integer of size bytes, at most eight.
func (c *Cursor) Int(size int) int64 {
	shift := uint(64 - 8*size)
	return int64(c.Uint(size)<<shift) >> shift
}

// ULEB returns an unsigned LEB128 number.
func (c *Cursor) ULEB() (value uint64) {
	for shift := 0; ; shift += 7 {
		b := c.Byte()
		value |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return value
		}
	}
}

// SLEB returns a signed LEB128 number.
func (c *Cursor) SLEB() int64 {
	start := c.Pos
	value := c.ULEB()
	shift := max(0, 64-7*(c.Pos-start))
	return int64(value<<shift) >> shift
}

// CString returns the bytes before the next NUL, and skips the NUL.
func (c *Cursor) CString() []byte {
	n := bytes.IndexByte(c.Data[c.Pos:], 0)
	if n < 0 {
		c.Fail()
		return nil
	}
	return c.Bytes(uint64(n) + 1)[:n]
}

// Length returns DWARF's initial length and the size of the offsets that follow it.
func (c *Cursor) Length() (length uint64, offsetSize int) {
	length = c.Uint(4)
	if length == 0xffffffff {
		return c.Uint(8), 8
	}
	return length, 4
}

// String returns the entry of a string table, or nothing if there is none at that offset.
func String(table []byte, offset uint64) []byte {
	c := At(table, offset)
	return c.CString()
}
