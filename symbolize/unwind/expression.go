package unwind

import (
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

// The DWARF expression operators that call frame information may use.
const (
	opDeref      = 0x06
	opConst1u    = 0x08
	opConst8s    = 0x0f
	opConstu     = 0x10
	opConsts     = 0x11
	opDup        = 0x12
	opDrop       = 0x13
	opOver       = 0x14
	opPick       = 0x15
	opSwap       = 0x16
	opAnd        = 0x1a
	opMinus      = 0x1c
	opMul        = 0x1e
	opNeg        = 0x1f
	opNot        = 0x20
	opOr         = 0x21
	opPlus       = 0x22
	opPlusUconst = 0x23
	opShl        = 0x24
	opShr        = 0x25
	opShra       = 0x26
	opXor        = 0x27
	opBra        = 0x28
	opEq         = 0x29
	opGe         = 0x2a
	opGt         = 0x2b
	opLe         = 0x2c
	opLt         = 0x2d
	opNe         = 0x2e
	opSkip       = 0x2f
	opLit0       = 0x30
	opLit31      = 0x4f
	opBreg0      = 0x70
	opBreg31     = 0x8f
	opNop        = 0x96
)

const maxOperations = 256

type operands struct {
	values [16]uint64
	n      int
	failed bool
}

func (s *operands) push(value uint64) {
	if s.n == len(s.values) {
		s.failed = true
		return
	}
	s.values[s.n] = value
	s.n++
}

func (s *operands) peek(depth int) uint64 {
	if depth >= s.n {
		s.failed = true
		return 0
	}
	return s.values[s.n-1-depth]
}

func (s *operands) pop() uint64 {
	value := s.peek(0)
	s.n = max(s.n-1, 0)
	return value
}

// evaluate runs an expression that starts with the CFA on its stack.
func (w *walker) evaluate(expression []byte, regs *arch.Regs, cfa uint64) (uint64, bool) {
	var s operands
	s.push(cfa)
	c := cursor.Cursor{Data: expression}
	for steps := 0; c.More(); steps++ {
		value, ok := uint64(0), true
		switch op := c.Byte(); {
		case op >= opLit0 && op <= opLit31:
			s.push(uint64(op - opLit0))
		case op >= opBreg0 && op <= opBreg31:
			value, ok = regs.Get(arch.Reg(op - opBreg0))
			s.push(value + uint64(c.SLEB()))
		case op >= opConst1u && op <= opConst8s:
			if size := 1 << ((op - opConst1u) / 2); op&1 == 0 {
				s.push(c.Uint(size))
			} else {
				s.push(uint64(c.Int(size)))
			}
		case op == opDeref:
			value, ok = w.load(truncate(s.pop(), w.arch.WordSize))
			s.push(value)
		case op == opSkip || op == opBra:
			if distance := c.Int(2); !c.Failed && (op == opSkip || s.pop() != 0) {
				c = cursor.At(expression, uint64(int64(c.Pos)+distance))
			}
		default:
			s.apply(op, &c)
		}
		if !ok || s.failed || steps == maxOperations {
			return 0, false
		}
	}
	return truncate(s.pop(), w.arch.WordSize), !s.failed && !c.Failed
}

func (s *operands) apply(op byte, c *cursor.Cursor) {
	switch op {
	case opNop:
	case opConstu:
		s.push(c.ULEB())
	case opConsts:
		s.push(uint64(c.SLEB()))
	case opDup:
		s.push(s.peek(0))
	case opOver:
		s.push(s.peek(1))
	case opPick:
		s.push(s.peek(int(c.Byte())))
	case opDrop:
		s.pop()
	case opSwap:
		top, below := s.pop(), s.pop()
		s.push(top)
		s.push(below)
	case opNeg:
		s.push(-s.pop())
	case opNot:
		s.push(^s.pop())
	case opPlusUconst:
		s.push(s.pop() + c.ULEB())
	default:
		right, left := s.pop(), s.pop()
		value, ok := combine(op, left, right)
		s.push(value)
		s.failed = s.failed || !ok
	}
}

func combine(op byte, left, right uint64) (uint64, bool) {
	var holds bool
	switch op {
	case opAnd:
		return left & right, true
	case opOr:
		return left | right, true
	case opXor:
		return left ^ right, true
	case opPlus:
		return left + right, true
	case opMinus:
		return left - right, true
	case opMul:
		return left * right, true
	case opShl:
		return left << right, true
	case opShr:
		return left >> right, true
	case opShra:
		return uint64(int64(left) >> right), true
	case opEq, opNe:
		holds = (left == right) == (op == opEq)
	case opLt, opGe:
		holds = (int64(left) < int64(right)) == (op == opLt)
	case opGt, opLe:
		holds = (int64(left) > int64(right)) == (op == opGt)
	default:
		return 0, false
	}
	if holds {
		return 1, true
	}
	return 0, true
}
