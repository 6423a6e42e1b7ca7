package debuginfo

import (
	"debug/dwarf"
	"fmt"
	"strings"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

// maxSearched bounds how much of .debug_info is searched for variables, which have no index by address.
const maxSearched = 256 << 20

// The operators of a location that is fixed at link time.
const (
	opAddr          = 0x03
	opConst4u       = 0x0c
	opConst8u       = 0x0e
	opFormTLS       = 0x9b
	opAddrx         = 0xa1
	opConstx        = 0xa2
	opGNUPushTLSAdr = 0xe0
)

// Variable is the declaration of a variable.
type Variable struct {
	Name, Type, File string
	Line             int
}

type location struct {
	addr uint64
	tls  bool
}

// Variable returns the variable that starts at an address, or with tls set, at
// an offset in the thread-local block. A nil Info has none.
func (d *Info) Variable(addr uint64, tls bool) (v Variable, ok bool) {
	if d == nil {
		return v, false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.variable(location{addr, tls})
	if e == nil {
		return v, false
	}
	v.Name = e.qualifiedName()
	if from := e.inherited(attrType); from != nil {
		v.Type = from.typeName(0)
	}
	if from := e.inherited(attrFile); from != nil {
		v.File = from.unit.lineTable().path(from.attrs[attrFile].number)
	}
	if from := e.inherited(attrLine); from != nil {
		v.Line = int(from.attrs[attrLine].number)
	}
	return v, true
}

// variable returns the entry of the variable that starts at a location, or nil. It reads units until it finds it.
func (d *Info) variable(at location) *entry {
	offset, ok := d.variables[at]
	for ; !ok && d.walkTo(d.searched) && d.starts[d.searched] < maxSearched; d.searched++ {
		// Most units are needed for nothing else, so they are not kept.
		if u := d.readUnit(d.starts[d.searched]); u != nil {
			u.addVariables()
		}
		offset, ok = d.variables[at]
	}
	if !ok {
		return nil
	}
	return d.entryAt(offset)
}

func (u *unit) addVariables() {
	var e entry
	u.root.walk(func(a *abbreviation, offset uint64, _ int) {
		if a.tag != dwarf.TagVariable || a.has&(1<<attrLocation) == 0 {
			return
		}
		c := u.cursor(offset)
		u.read(&c, &e)
		if at, ok := u.location(e.attrs[attrLocation].bytes); ok {
			if _, known := u.file.variables[at]; !known {
				u.file.variables[at] = u.offset + offset
			}
		}
	})
}

func (u *unit) location(expression []byte) (at location, ok bool) {
	c := cursor.Cursor{Data: expression}
	op := c.Byte()
	switch op {
	case opAddr:
		at.addr = c.Uint(u.addrSize)
	case opAddrx, opConstx:
		at.addr = u.indexedAddress(c.ULEB())
	case opConst4u:
		at.addr = c.Uint(4)
	case opConst8u:
		at.addr = c.Uint(8)
	default:
		return at, false
	}
	if !c.More() {
		return at, !c.Failed && (op == opAddr || op == opAddrx)
	}
	op, at.tls = c.Byte(), true
	return at, !c.More() && (op == opFormTLS || op == opGNUPushTLSAdr)
}

// typeName names the type that e refers to.
func (e *entry) typeName(depth int) string {
	if e.attrs[attrType].form == 0 {
		return "void"
	}
	t := e.unit.follow(e.attrs[attrType])
	if t == nil || depth > maxReferences {
		return ""
	}
	if name := t.qualifiedName(); name != "" {
		return name
	}
	switch t.tag {
	case dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType, dwarf.TagEnumerationType:
		return "(anonymous)"
	case dwarf.TagSubroutineType:
		return "function"
	}
	inner := t.typeName(depth + 1)
	if inner == "" {
		return ""
	}
	switch t.tag {
	case dwarf.TagPointerType:
		return inner + "*"
	case dwarf.TagReferenceType, dwarf.TagRvalueReferenceType:
		return inner + "&"
	case dwarf.TagConstType:
		if strings.HasSuffix(inner, "*") {
			return inner + " const"
		}
		// gcc marks both an array and its elements.
		return "const " + strings.TrimPrefix(inner, "const ")
	case dwarf.TagArrayType:
		return inner + t.dimensions()
	}
	return inner
}

func (e *entry) dimensions() (text string) {
	e.walk(func(a *abbreviation, offset uint64, _ int) {
		dimension := e.unit.entryAt(offset)
		if a.tag != dwarf.TagSubrangeType || dimension == nil || len(text) > 256 {
			return
		}
		switch count, last := dimension.attrs[attrCount], dimension.attrs[attrUpperBound]; {
		case count.isConstant():
			text += fmt.Sprintf("[%d]", count.number)
		case last.isConstant():
			text += fmt.Sprintf("[%d]", last.number+1)
		default:
			text += "[]"
		}
	})
	return text
}
