package debuginfo

import (
	"path"
	"sort"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

// The opcodes of a line program that move the address, the file or the line.
const (
	lineExtended       = 0
	lineCopy           = 1
	lineAdvancePC      = 2
	lineAdvanceLine    = 3
	lineSetFile        = 4
	lineConstAddPC     = 8
	lineFixedAdvancePC = 9

	lineEndSequence = 1
	lineSetAddress  = 2
)

// The columns of DWARF 5's tables of directories and files.
const (
	columnPath      = 1
	columnDirectory = 2
)

type lineTable struct {
	unit        *unit
	directories []sourceFile
	files       []sourceFile
	sequences   [][]lineRow
	extents     extents // of the sequences
}

type sourceFile struct {
	name      value
	directory uint64
}

type lineRow struct {
	addr       uint64
	file, line uint32
}

type lineEncoding struct {
	step, lineRange, opcodeBase uint64
	lineBase                    int64
	operands                    []byte
}

func (u *unit) lineTable() *lineTable {
	if u.lines == nil {
		u.lines = &lineTable{unit: u}
		if list := u.root.attrs[attrStmtList]; list.form != 0 {
			u.lines.read(list.number)
		}
	}
	return u.lines
}

func (t *lineTable) read(offset uint64) {
	f := t.unit.format
	c := cursor.Cursor{Data: t.unit.file.line.Read(offset, 12)}
	var length uint64
	length, f.offsetSize = c.Length()
	c = cursor.Cursor{Data: t.unit.file.line.Read(offset+uint64(c.Pos), length)}
	f.version = c.Uint(2)
	if f.version >= 5 {
		c.Bytes(2) // the sizes of addresses and of segment selectors
	}
	header := cursor.Cursor{Data: c.Bytes(c.Uint(f.offsetSize))}
	e := lineEncoding{step: header.Uint(1)}
	if f.version >= 4 {
		header.Byte() // maximum_operations_per_instruction
	}
	header.Byte() // default_is_stmt
	e.lineBase, e.lineRange, e.opcodeBase = header.Int(1), header.Uint(1), header.Uint(1)
	e.operands = header.Bytes(e.opcodeBase - 1)
	if f.version >= 5 {
		t.directories, t.files = readFiles(&header, f), readFiles(&header, f)
	} else {
		t.directories, t.files = readOldFiles(&header, false), readOldFiles(&header, true)
	}
	if !header.Failed && e.lineRange != 0 {
		t.run(&c, e)
	}
}

func readFiles(c *cursor.Cursor, f format) (files []sourceFile) {
	columns := make([][2]uint64, c.Byte())
	for i := range columns {
		columns[i] = [2]uint64{c.ULEB(), c.ULEB()}
	}
	for n := min(c.ULEB(), uint64(len(c.Data))); n > 0 && !c.Failed; n-- {
		var file sourceFile
		for _, column := range columns {
			switch v := f.read(c, column[1]); column[0] {
			case columnPath:
				file.name = v
			case columnDirectory:
				file.directory = v.number
			}
		}
		files = append(files, file)
	}
	return files
}

// readOldFiles reads a table from before DWARF 5, which counts from one.
func readOldFiles(c *cursor.Cursor, detailed bool) []sourceFile {
	files := []sourceFile{{}}
	for name := c.CString(); len(name) > 0; name = c.CString() {
		file := sourceFile{name: value{form: formString, bytes: name}}
		if detailed {
			file.directory, _, _ = c.ULEB(), c.ULEB(), c.ULEB()
		}
		files = append(files, file)
	}
	return files
}

func (t *lineTable) run(c *cursor.Cursor, e lineEncoding) {
	rows := make([]lineRow, 0, len(c.Data)/6)
	row := lineRow{file: 1, line: 1}
	for c.More() {
		switch op := uint64(c.Byte()); {
		case op >= e.opcodeBase:
			op -= e.opcodeBase
			row.addr += op / e.lineRange * e.step
			row.line += uint32(e.lineBase + int64(op%e.lineRange))
			rows = append(rows, row)
		case op == lineCopy:
			rows = append(rows, row)
		case op == lineAdvancePC:
			row.addr += c.ULEB() * e.step
		case op == lineAdvanceLine:
			row.line += uint32(c.SLEB())
		case op == lineSetFile:
			row.file = uint32(c.ULEB())
		case op == lineConstAddPC:
			row.addr += (255 - e.opcodeBase) / e.lineRange * e.step
		case op == lineFixedAdvancePC:
			row.addr += c.Uint(2)
		case op == lineExtended:
			body := cursor.Cursor{Data: c.Bytes(c.ULEB())}
			switch body.Byte() {
			case lineSetAddress:
				row.addr = body.Uint(len(body.Data) - 1)
			case lineEndSequence:
				if len(rows) > 0 {
					t.extents.add(rows[0].addr, row.addr, uint64(len(t.sequences)))
					t.sequences = append(t.sequences, rows)
				}
				rows, row = rows[len(rows):], lineRow{file: 1, line: 1}
			}
		default:
			for range e.operands[op-1] {
				c.ULEB()
			}
		}
	}
	t.extents.sorted()
}

func (t *lineTable) find(addr uint64) (file string, line int) {
	sequence, ok := t.extents.find(addr)
	if !ok {
		return "", 0
	}
	rows := t.sequences[sequence]
	row := rows[max(sort.Search(len(rows), func(i int) bool { return rows[i].addr > addr })-1, 0)]
	return t.path(uint64(row.file)), int(row.line)
}

func (t *lineTable) path(index uint64) string {
	if index >= uint64(len(t.files)) {
		return ""
	}
	u, file := t.unit, t.files[index]
	name := u.string(file.name)
	if name == "" {
		return ""
	}
	if !path.IsAbs(name) && file.directory < uint64(len(t.directories)) {
		directory := u.string(t.directories[file.directory].name)
		name = path.Join(directory, name)
		if file.directory == 0 && directory != "" {
			// In DWARF 5 this is the directory of the compilation already, even when it is relative.
			return name
		}
	}
	if !path.IsAbs(name) {
		name = path.Join(u.string(u.root.attrs[attrCompDir]), name)
	}
	return path.Clean(name)
}
