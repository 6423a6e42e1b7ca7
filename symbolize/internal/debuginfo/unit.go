package debuginfo

import (
	"debug/dwarf"
	"sort"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

// The attributes that are kept, as indexes into an entry.
const (
	attrIgnored = iota
	attrName
	attrLinkageName
	attrOrigin
	attrLowPC
	attrHighPC
	attrRanges
	attrLocation
	attrType
	attrCount
	attrUpperBound
	attrByteSize
	attrMemberOffset
	attrFile
	attrLine
	attrCallFile
	attrCallLine
	attrStmtList
	attrCompDir
	attrStrOffsetsBase
	attrAddrBase
	attrRnglistsBase
	attrs
)

const attrMIPSLinkageName = 0x2007

var keptAttrs = [...]uint8{
	dwarf.AttrName: attrName, dwarf.AttrLinkageName: attrLinkageName,
	dwarf.AttrAbstractOrigin: attrOrigin, dwarf.AttrSpecification: attrOrigin,
	dwarf.AttrLowpc: attrLowPC, dwarf.AttrHighpc: attrHighPC, dwarf.AttrRanges: attrRanges,
	dwarf.AttrLocation: attrLocation, dwarf.AttrType: attrType, dwarf.AttrCount: attrCount, dwarf.AttrUpperBound: attrUpperBound,
	dwarf.AttrDeclFile: attrFile, dwarf.AttrDeclLine: attrLine, dwarf.AttrCallFile: attrCallFile, dwarf.AttrCallLine: attrCallLine,
	dwarf.AttrByteSize: attrByteSize, dwarf.AttrDataMemberLoc: attrMemberOffset,
	dwarf.AttrStmtList: attrStmtList, dwarf.AttrCompDir: attrCompDir,
	dwarf.AttrStrOffsetsBase: attrStrOffsetsBase, dwarf.AttrAddrBase: attrAddrBase, dwarf.AttrRnglistsBase: attrRnglistsBase,
}

// The DWARF 5 unit types whose headers have more fields.
const (
	unitType     = 2
	unitSkeleton = 4
)

// abbreviation is the layout that a group of entries share.
type abbreviation struct {
	code     uint64
	tag      dwarf.Tag
	children bool
	fields   []field
	size     int    // of all the values, or -1 if it varies
	has      uint32 // a bit for each kept attribute
}

type field struct {
	attr           uint8
	form, constant uint64
}

type unit struct {
	format
	file          *Info
	offset, size  uint64
	abbreviations []abbreviation
	root          entry

	// These are read on first use.
	data      []byte
	indexed   bool
	functions extents
	scopes    []scope
	inlines   map[uint64][]inline
	lines     *lineTable
}

// entry is a debugging information entry. Its offsets count from the start of its unit.
type entry struct {
	*abbreviation
	unit        *unit
	offset, end uint64
	attrs       [attrs]value
}

// scope is an entry whose name qualifies those of the entries within it.
type scope struct {
	offset, end uint64
	parent      int
}

// readUnit reads a unit's header and first entry. It returns nil if they are damaged.
func (d *Info) readUnit(offset uint64) *unit {
	u := &unit{file: d, offset: offset}
	c := cursor.Cursor{Data: d.info.Read(offset, 64)}
	u.size, u.offsetSize = c.Length()
	u.size += uint64(c.Pos)
	var abbreviations uint64
	u.version = c.Uint(2)
	if u.version < 5 {
		abbreviations, u.addrSize = c.Uint(u.offsetSize), int(c.Byte())
	} else {
		kind := c.Byte()
		u.addrSize, abbreviations = int(c.Byte()), c.Uint(u.offsetSize)
		switch kind {
		case unitType:
			return nil
		case unitSkeleton:
			c.Uint(8)
		}
	}
	knownVersion := u.version >= 2 && u.version <= 5
	knownSize := u.addrSize == 4 || u.addrSize == 8
	if c.Failed || !knownVersion || !knownSize {
		return nil
	}
	if !parse(d.abbrev, abbreviations, 4096, u.readAbbreviations) {
		return nil
	}
	first := uint64(c.Pos)
	if !parse(d.info, offset, 512, func(c *cursor.Cursor) { c.Bytes(first); u.read(c, &u.root) }) || u.root.abbreviation == nil {
		return nil
	}
	return u
}

func (u *unit) readAbbreviations(c *cursor.Cursor) {
	u.abbreviations = u.abbreviations[:0]
	fields := make([]field, 0, 256)
	for code := c.ULEB(); code != 0; code = c.ULEB() {
		a := abbreviation{code: code, tag: dwarf.Tag(c.ULEB()), children: c.Byte() != 0}
		first := len(fields)
		for attr, form := c.ULEB(), c.ULEB(); form != 0; attr, form = c.ULEB(), c.ULEB() {
			f := field{form: form}
			if form == formImplicitConst {
				f.constant = uint64(c.SLEB())
			}
			if attr < uint64(len(keptAttrs)) {
				f.attr = keptAttrs[attr]
			} else if attr == attrMIPSLinkageName {
				f.attr = attrLinkageName
			}
			if size := u.format.size(form); size < 0 || a.size < 0 {
				a.size = -1
			} else {
				a.size += size
			}
			a.has |= 1 << f.attr
			fields = append(fields, f)
		}
		a.fields = fields[first:]
		u.abbreviations = append(u.abbreviations, a)
	}
}

// next reads an entry's code. It returns nil at the end of a list of children.
func (u *unit) next(c *cursor.Cursor) *abbreviation {
	code := c.ULEB()
	if code == 0 {
		return nil
	}
	// Compilers number abbreviations from one.
	if i := code - 1; i < uint64(len(u.abbreviations)) && u.abbreviations[i].code == code {
		return &u.abbreviations[i]
	}
	for i := range u.abbreviations {
		if u.abbreviations[i].code == code {
			return &u.abbreviations[i]
		}
	}
	c.Fail()
	return nil
}

func (u *unit) read(c *cursor.Cursor, e *entry) {
	*e = entry{unit: u, offset: uint64(c.Pos)}
	e.abbreviation = u.next(c)
	if e.abbreviation == nil {
		return
	}
	for _, f := range e.fields {
		v := u.format.read(c, f.form)
		v.number += f.constant
		e.attrs[f.attr] = v
	}
	e.end = uint64(c.Pos)
}

func (u *unit) cursor(offset uint64) cursor.Cursor {
	if u.data == nil {
		u.data = u.file.info.Read(u.offset, u.size)
	}
	return cursor.At(u.data, offset)
}

func (u *unit) entryAt(offset uint64) *entry {
	if u == nil {
		return nil
	}
	c, e := u.cursor(offset), new(entry)
	u.read(&c, e)
	if c.Failed || e.abbreviation == nil {
		return nil
	}
	return e
}

// walk visits the descendants of e without decoding them. Its children have depth zero.
func (e *entry) walk(visit func(a *abbreviation, offset uint64, depth int)) {
	u := e.unit
	c := u.cursor(e.end)
	for depth := 0; e.children && depth >= 0 && c.More(); {
		offset := uint64(c.Pos)
		a := u.next(&c)
		if a == nil {
			depth--
			continue
		}
		if a.size >= 0 {
			c.Bytes(uint64(a.size))
		} else {
			for _, f := range a.fields {
				u.format.read(&c, f.form)
			}
		}
		visit(a, offset, depth)
		if a.children {
			depth++
		}
	}
}

// index finds the unit's functions and scopes.
func (u *unit) index() {
	if u.indexed {
		return
	}
	u.indexed = true
	type open struct{ scope, depth int }
	stack := []open{{-1, -1}}
	var e entry
	u.root.walk(func(a *abbreviation, offset uint64, depth int) {
		for ; stack[len(stack)-1].depth >= depth; stack = stack[:len(stack)-1] {
			u.scopes[stack[len(stack)-1].scope].end = offset
		}
		if a.tag == dwarf.TagSubprogram && a.has&(1<<attrHighPC|1<<attrRanges) != 0 {
			c := u.cursor(offset)
			u.read(&c, &e)
			u.addRanges(&u.functions, &e, offset)
		}
		switch a.tag {
		case dwarf.TagNamespace, dwarf.TagClassType, dwarf.TagStructType, dwarf.TagUnionType, dwarf.TagEnumerationType, dwarf.TagSubprogram:
			if a.children {
				u.scopes = append(u.scopes, scope{offset, u.size, stack[len(stack)-1].scope})
				stack = append(stack, open{len(u.scopes) - 1, depth})
			}
		}
	})
	u.functions.sorted()
}

// scope returns the innermost scope around e, or nil.
func (e *entry) scope() *entry {
	u := e.unit
	u.index()
	for i := sort.Search(len(u.scopes), func(i int) bool { return u.scopes[i].offset >= e.offset }) - 1; i >= 0; i = u.scopes[i].parent {
		if e.offset < u.scopes[i].end {
			return u.entryAt(u.scopes[i].offset)
		}
	}
	return nil
}

// inherited returns the entry that supplies an attribute: e, or the abstract
// entry or declaration that it completes. It returns nil if none has it.
func (e *entry) inherited(attr int) *entry {
	for n := 0; e != nil && n < maxReferences; n++ {
		if e.attrs[attr].form != 0 {
			return e
		}
		e = e.unit.follow(e.attrs[attrOrigin])
	}
	return nil
}

func (e *entry) text(attr int) string {
	e = e.inherited(attr)
	if e == nil {
		return ""
	}
	return e.unit.string(e.attrs[attr])
}
