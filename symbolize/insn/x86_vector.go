package insn

// vex is the prefix and the opcode of a VEX or EVEX instruction.
type vex struct {
	// length counts the prefix and the opcode.
	length int
	// opcode has the number of its table above its own byte.
	opcode int
	// rex has the bits of a REX prefix that stand for the same.
	rex byte
	// extra is the number of a third register.
	extra int
	// width is that of the vectors, in bytes.
	width int
	// has66 says that the prefix 0x66 is implied.
	has66, evex bool
}

func (x *x86) parseVEX(text []byte) (v vex, ok bool) {
	// Outside 64-bit mode these bytes also begin les, lds and bound, which have no register form.
	if !x.wide() && text[1] < 0xc0 {
		return v, false
	}
	table, last := int(text[1]&7), text[2]
	v.rex = ^text[1]>>5&7 | last>>4&8
	switch text[0] {
	case 0xc5:
		table, last = 1, text[1]
		v.length, v.rex = 3, v.rex&4
	case 0xc4:
		v.length = 4
	case 0x62:
		v.length, v.evex = 5, true
	default:
		return v, false
	}
	v.opcode = table<<8 | int(text[v.length-1])
	v.extra, v.has66 = int(^last>>3)%len(x.regs), last&3 == 1
	v.width = 16 << (last >> 2 & 1)
	if v.evex {
		v.width = 16 << (text[3] >> 5 & 3)
	}
	return v, true
}

func (v vex) hasImmediate() bool {
	switch v.opcode {
	case 0x170, 0x171, 0x172, 0x173, 0x1c2, 0x1c4, 0x1c5, 0x1c6:
		return true
	}
	return v.opcode>>8 == 3
}

// decodeVector decodes a VEX or EVEX instruction, of which x86asm lacks some and misreads others.
// Their operands are encoded as those of a mov, so that is what x86asm is shown.
func (in *x86Inst) decodeVector(text []byte) bool {
	segment := 0
	if text[0] == 0x64 || text[0] == 0x65 {
		segment = 1
	}
	v, ok := in.parseVEX(text[segment:])
	if !ok {
		return false
	}
	operands := text[segment+v.length:]
	in.Opcode, in.Pinned = 1<<15|uint16(v.opcode), true
	in.Next = in.Addr + uint64(segment+v.length)
	if v.opcode == 0x177 { // vzeroupper
		return true
	}
	mov := append(make([]byte, 0, 2*x86MaxLength), text[:segment]...)
	if in.wide() {
		mov = append(mov, 0x40|v.rex)
	}
	mov = append(mov, 0x8b)
	if !in.parse(append(mov, operands...)) {
		return false
	}
	in.Next += uint64(in.raw.Len - len(mov))
	if v.hasImmediate() {
		in.Next++
	}
	reg, other := in.operand(0), in.operand(1)
	if shortDisplacement := operands[0]>>6 == 1; v.evex && shortDisplacement {
		other.Value *= int64(v.width) // It counts in operands, here taken to be whole vectors.
	}
	in.add(in.vectorEffect(v, reg, other))
	return true
}

// vectorEffect is given the operands as those of a mov, and so any register as a general one.
func (in *x86Inst) vectorEffect(v vex, reg, other Operand) Effect {
	asVector := func(o Operand) Operand {
		for number, general := range in.regs {
			if o.Class == Register && o.Reg == general {
				return vector(number)
			}
		}
		return o
	}
	switch v.opcode {
	case 0x157, 0x1ef: // vxorps, vpxor
		if asVector(other) == vector(v.extra) {
			return Effect{Op: Move, Dst: asVector(reg), A: constant(0)}
		}
	case 0x111, 0x113, 0x117, 0x129, 0x12b, 0x17f, 0x1e7: // the stores of whole vectors
		other.Size = uint16(v.width)
		return Effect{Op: Move, Dst: asVector(other), A: asVector(reg)}
	case 0x1d6: // vmovq
		other.Size = 8
		return Effect{Op: Move, Dst: asVector(other), A: asVector(reg)}
	case 0x17e, 0x314, 0x315, 0x316, 0x317: // vmovd, vpextr
		if v.has66 {
			return Effect{Op: Move, Dst: other, A: asVector(reg)}
		}
	case 0x12c, 0x12d, 0x150, 0x193, 0x1c5, 0x1d7: // conversions to an integer, and masks
		return Effect{Op: Mix, Dst: reg, A: asVector(other)}
	case 0x2f2, 0x2f5, 0x2f7: // andn, bzhi, shlx
		return Effect{Op: Mix, Dst: reg, A: other, B: in.general(v.extra), Flags: true}
	case 0x2f6, 0x3f0: // mulx, rorx
		return Effect{Op: Mix, Dst: reg, A: other, Flags: true}
	case 0x2f3: // blsr
		return Effect{Op: Mix, Dst: in.general(v.extra), A: other, Flags: true}
	case 0x12e, 0x12f, 0x198, 0x199, 0x217: // vucomisd, kortest, vptest
		return Effect{Op: Examine, A: asVector(reg), B: asVector(other), Flags: true}
	}
	return Effect{Op: Mix, Dst: asVector(reg), A: asVector(reg), B: asVector(other)}
}
