package cpython

// A code object maps its instructions to lines with a table of deltas, in one of three formats. Each function
// here returns the line of the instruction at a byte offset, counted from first, or 0 if it has none.

// lineIn39 reads co_lnotab: pairs of an advance in bytes and the change of line that then applies.
func lineIn39(table []byte, first, offset int) int {
	line, start := first, 0
	for ; len(table) >= 2; table = table[2:] {
		start += int(table[0])
		if start > offset {
			break
		}
		line += int(int8(table[1]))
	}
	return line
}

// lineIn310 reads co_linetable: pairs of a length in bytes and the change of line for those.
func lineIn310(table []byte, first, offset int) int {
	const noLine = -128
	line, end := first, 0
	for ; len(table) >= 2; table = table[2:] {
		end += int(table[0])
		delta := int(int8(table[1]))
		if delta != noLine {
			line += delta
		}
		if end > offset && delta != noLine {
			return line
		}
		if end > offset {
			break
		}
	}
	return 0
}

// lineIn311 reads the table of locations. Only the first byte of an entry has its top bit set. It holds
// the entry's form and the number of two-byte instructions that it covers.
func lineIn311(table []byte, first, offset int) int {
	const sameLine, twoLinesOn, noColumns, long, noLocation = 10, 12, 13, 14, 15
	line, end := first, 0
	for i, head := range table {
		if head&0x80 == 0 {
			continue
		}
		form := int(head >> 3 & 15)
		switch {
		case form >= sameLine && form <= twoLinesOn:
			line += form - sameLine
		case form == noColumns || form == long:
			line += signedVarint(table[i+1:])
		}
		end += 2 * (int(head&7) + 1)
		if end > offset && form != noLocation {
			return line
		}
		if end > offset {
			break
		}
	}
	return 0
}

// signedVarint reads a number of six bits a byte, the lowest first, whose lowest bit is its sign.
func signedVarint(data []byte) int {
	const more, maxBytes = 64, 6
	n := 0
	for i, b := range data[:min(len(data), maxBytes)] {
		n |= int(b%more) << (6 * i)
		if b&more == 0 {
			break
		}
	}
	if n&1 != 0 {
		return -(n >> 1)
	}
	return n >> 1
}
