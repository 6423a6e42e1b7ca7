package unwind

import (
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

type ruleKind uint8

const (
	ruleUnset ruleKind = iota // the calling convention decides
	ruleUndefined
	ruleSame
	ruleAtOffset // saved at CFA+offset
	ruleIsOffset
	ruleRegister // the value of register from, plus offset
	ruleAtExpression
	ruleIsExpression
)

// rule says how to recover one of the caller's registers, or the CFA.
type rule struct {
	kind       ruleKind
	reg, from  arch.Reg
	offset     int64
	expression []byte
}

// row says how to leave the frame at one address.
type row struct {
	cfa       rule
	rules     []rule
	outermost bool // there is no caller
	signal    bool // the caller was interrupted, and made no call
	golang    bool
}

// The call frame instructions. The first three hold an operand in their low six bits.
const (
	cfaAdvanceLoc        = 0x40
	cfaOffset            = 0x80
	cfaRestore           = 0xc0
	cfaNop               = 0x00
	cfaSetLoc            = 0x01
	cfaAdvanceLoc1       = 0x02
	cfaAdvanceLoc2       = 0x03
	cfaAdvanceLoc4       = 0x04
	cfaOffsetExtended    = 0x05
	cfaRestoreExtended   = 0x06
	cfaUndefined         = 0x07
	cfaSameValue         = 0x08
	cfaRegister          = 0x09
	cfaRememberState     = 0x0a
	cfaRestoreState      = 0x0b
	cfaDefCFA            = 0x0c
	cfaDefCFARegister    = 0x0d
	cfaDefCFAOffset      = 0x0e
	cfaDefCFAExpression  = 0x0f
	cfaExpression        = 0x10
	cfaOffsetExtendedSF  = 0x11
	cfaDefCFASF          = 0x12
	cfaDefCFAOffsetSF    = 0x13
	cfaValOffset         = 0x14
	cfaValOffsetSF       = 0x15
	cfaValExpression     = 0x16
	cfaToggleSigned      = 0x2d // says whether the return address has a signature, which is always stripped
	cfaGNUArgsSize       = 0x2e
	cfaGNUNegativeOffset = 0x2f
)

const maxRememberedStates = 64

// state has one rule more than there are registers, which absorbs those of untracked registers.
type state struct {
	cfa  rule
	regs [arch.MaxRegs + 1]rule
}

func register(number uint64) arch.Reg { return arch.Reg(min(number, arch.MaxRegs)) }

// rowAt runs the entry's instructions up to addr. It returns nil if they are damaged.
func (f *fde) rowAt(addr uint64, a *arch.Arch) *row {
	var initial state
	if _, ok := f.run(&initial, &state{}, f.initial, addr); !ok {
		return nil
	}
	s := initial
	if _, ok := f.run(&s, &initial, f.program, addr); !ok || s.cfa.kind == ruleUnset {
		return nil
	}
	returnAddress := register(f.returnAddress)
	s.regs[a.PC] = s.regs[returnAddress]
	if returnAddress == a.Link && !f.signal {
		// The address is in the link register until that is saved. What the caller had there is lost.
		s.regs[a.Link] = rule{}
		if kind := s.regs[a.PC].kind; kind == ruleUnset || kind == ruleSame {
			s.regs[a.PC] = rule{kind: ruleRegister, from: a.Link}
		}
	}
	r := &row{cfa: s.cfa, signal: f.signal, outermost: s.regs[a.PC].kind == ruleUndefined}
	for _, reg := range a.CalleeSaved {
		if s.regs[reg].kind == ruleUnset {
			s.regs[reg].kind = ruleSame
		}
	}
	for reg, rule := range s.regs[:a.PC+1] {
		if rule.kind > ruleUndefined {
			rule.reg = arch.Reg(reg)
			r.rules = append(r.rules, rule)
		}
	}
	return r
}

// run leaves the rules for addr in s, and returns the address of the next row.
func (f *fde) run(s, initial *state, program []byte, addr uint64) (loc uint64, ok bool) {
	var remembered []state
	c := cursor.Cursor{Data: program}
	for loc = f.start; c.More() && loc <= addr; {
		op := c.Byte()
		low := uint64(op & 0x3f)
		if op >= cfaAdvanceLoc {
			op &= 0xc0
		}
		switch op {
		case cfaNop, cfaToggleSigned:
		case cfaGNUArgsSize:
			c.ULEB()
		case cfaAdvanceLoc:
			loc += low * f.codeAlign
		case cfaAdvanceLoc1, cfaAdvanceLoc2, cfaAdvanceLoc4:
			loc += c.Uint(1<<(op-cfaAdvanceLoc1)) * f.codeAlign
		case cfaSetLoc:
			loc = f.section.pointer(&c, f.encoding, f.programAt)
		case cfaOffset:
			s.regs[register(low)] = f.rule(cfaOffsetExtended, &c)
		case cfaRestore:
			s.regs[register(low)] = initial.regs[register(low)]
		case cfaRestoreExtended:
			reg := register(c.ULEB())
			s.regs[reg] = initial.regs[reg]
		case cfaRememberState:
			if len(remembered) == maxRememberedStates {
				return loc, false
			}
			remembered = append(remembered, *s)
		case cfaRestoreState:
			if len(remembered) == 0 {
				return loc, false
			}
			*s, remembered = remembered[len(remembered)-1], remembered[:len(remembered)-1]
		case cfaDefCFA:
			s.cfa = rule{kind: ruleRegister, from: register(c.ULEB()), offset: int64(c.ULEB())}
		case cfaDefCFASF:
			s.cfa = rule{kind: ruleRegister, from: register(c.ULEB()), offset: c.SLEB() * f.dataAlign}
		case cfaDefCFARegister:
			s.cfa.kind, s.cfa.from = ruleRegister, register(c.ULEB())
		case cfaDefCFAOffset:
			s.cfa.offset = int64(c.ULEB())
		case cfaDefCFAOffsetSF:
			s.cfa.offset = c.SLEB() * f.dataAlign
		case cfaDefCFAExpression:
			s.cfa.kind, s.cfa.expression = ruleIsExpression, c.Bytes(c.ULEB())
		default:
			reg := register(c.ULEB())
			s.regs[reg] = f.rule(op, &c)
		}
	}
	return loc, !c.Failed
}

// rule decodes the rest of an instruction whose first operand is a register.
func (f *fde) rule(op byte, c *cursor.Cursor) rule {
	switch op {
	case cfaUndefined:
		return rule{kind: ruleUndefined}
	case cfaSameValue:
		return rule{kind: ruleSame}
	case cfaRegister:
		return rule{kind: ruleRegister, from: register(c.ULEB())}
	case cfaOffsetExtended:
		return rule{kind: ruleAtOffset, offset: int64(c.ULEB()) * f.dataAlign}
	case cfaOffsetExtendedSF:
		return rule{kind: ruleAtOffset, offset: c.SLEB() * f.dataAlign}
	case cfaGNUNegativeOffset:
		return rule{kind: ruleAtOffset, offset: -int64(c.ULEB()) * f.dataAlign}
	case cfaValOffset:
		return rule{kind: ruleIsOffset, offset: int64(c.ULEB()) * f.dataAlign}
	case cfaValOffsetSF:
		return rule{kind: ruleIsOffset, offset: c.SLEB() * f.dataAlign}
	case cfaExpression:
		return rule{kind: ruleAtExpression, expression: c.Bytes(c.ULEB())}
	case cfaValExpression:
		return rule{kind: ruleIsExpression, expression: c.Bytes(c.ULEB())}
	}
	c.Fail()
	return rule{}
}
