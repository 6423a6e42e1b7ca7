// Package elfimage reads the container of a little-endian ELF file: its headers,
// notes and sections. Unlike debug/elf it reads only what is asked for, and
// one damaged part leaves the others usable.
package elfimage

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

// Image is an ELF file. It is safe for concurrent use.
type Image struct {
	source
	WordSize int
	Machine  elf.Machine
	Entry    uint64
	Progs    []elf.ProgHeader
	// Sections returns the section headers, by index.
	Sections func() []*Section
}

// Open reads the headers of file, which must stay open. With whole set, it copies all of the file at once.
func Open(file *os.File, info os.FileInfo, whole bool) (*Image, error) {
	m := &Image{source: source{size: uint64(info.Size()), file: file, opened: info, blocks: map[uint64][]byte{}}}
	if whole {
		m.memory = m.fetch(0, m.size)
		if m.memory == nil {
			return nil, errors.New("the file changed while it was being read")
		}
		m.file = nil
	}
	return m.parse()
}

// Parse reads the headers of an image in memory.
func Parse(data []byte) (*Image, error) {
	return (&Image{source: source{size: uint64(len(data)), memory: data}}).parse()
}

func (m *Image) parse() (*Image, error) {
	c := cursor.Cursor{Data: m.Read(0, 64)}
	ident := c.Bytes(elf.EI_NIDENT)
	if !bytes.HasPrefix(ident, []byte(elf.ELFMAG)) {
		return nil, errors.New("not an ELF file")
	}
	class, order := elf.Class(ident[elf.EI_CLASS]), elf.Data(ident[elf.EI_DATA])
	if order != elf.ELFDATA2LSB || class != elf.ELFCLASS32 && class != elf.ELFCLASS64 {
		return nil, fmt.Errorf("unsupported ELF encoding %v, %v", class, order)
	}
	m.WordSize = 4 * int(class)
	c.Uint(2) // e_type
	m.Machine = elf.Machine(c.Uint(2))
	c.Uint(4) // e_version
	m.Entry = c.Uint(m.WordSize)
	progs, sections := c.Uint(m.WordSize), c.Uint(m.WordSize)
	c.Bytes(8) // e_flags, e_ehsize, e_phentsize
	progCount := c.Uint(2)
	c.Uint(2) // e_shentsize
	sectionCount, names := c.Uint(2), c.Uint(2)
	if c.Failed {
		return nil, errors.New("the ELF header is cut short")
	}
	m.parseProgs(progs, progCount)
	m.Sections = sync.OnceValue(func() []*Section { return m.parseSections(sections, sectionCount, names) })
	return m, nil
}

func (m *Image) parseProgs(offset, count uint64) {
	w := m.WordSize
	for c := (cursor.Cursor{Data: m.Read(offset, count*uint64(8+6*w))}); c.More(); {
		p := elf.ProgHeader{Type: elf.ProgType(c.Uint(4))}
		if w == 8 {
			p.Flags = elf.ProgFlag(c.Uint(4))
		}
		p.Off, p.Vaddr, p.Paddr, p.Filesz, p.Memsz = c.Uint(w), c.Uint(w), c.Uint(w), c.Uint(w), c.Uint(w)
		if w == 4 {
			p.Flags = elf.ProgFlag(c.Uint(4))
		}
		p.Align = c.Uint(w)
		if !c.Failed {
			m.Progs = append(m.Progs, p)
		}
	}
}

// Prog returns the first program header of a type, or zeros.
func (m *Image) Prog(kind elf.ProgType) elf.ProgHeader {
	for _, p := range m.Progs {
		if p.Type == kind {
			return p
		}
	}
	return elf.ProgHeader{}
}

// Load returns the loadable segment whose bytes in the file include addr, or nil.
func (m *Image) Load(addr uint64) *elf.ProgHeader {
	for i := range m.Progs {
		if p := &m.Progs[i]; p.Type == elf.PT_LOAD && addr >= p.Vaddr && addr-p.Vaddr < p.Filesz {
			return p
		}
	}
	return nil
}

// At returns up to n bytes at a virtual address, within one segment.
func (m *Image) At(addr, n uint64) []byte {
	p := m.Load(addr)
	if p == nil {
		return nil
	}
	return m.Read(p.Off+addr-p.Vaddr, min(n, p.Filesz-(addr-p.Vaddr)))
}

// Uint returns the integer of size bytes at a virtual address, or zero.
func (m *Image) Uint(addr uint64, size int) uint64 {
	c := cursor.Cursor{Data: m.At(addr, uint64(size))}
	return c.Uint(size)
}

// BuildID returns the GNU build id in hexadecimal, or nothing.
func (m *Image) BuildID() string {
	for _, p := range m.Progs {
		if p.Type == elf.PT_NOTE {
			if id := findBuildID(m.Read(p.Off, min(p.Filesz, blockSize)), p.Align); id != "" {
				return id
			}
		}
	}
	// Go's linker leaves notes out of the segments, and a dwz file has no segments.
	for _, s := range m.Sections() {
		if s.Type == elf.SHT_NOTE {
			if id := findBuildID(m.Read(s.Offset, min(s.FileSize, blockSize)), s.Addralign); id != "" {
				return id
			}
		}
	}
	return ""
}

func findBuildID(notes []byte, align uint64) string {
	const ntGNUBuildID = 3
	if align != 8 {
		align = 4
	}
	for c := (cursor.Cursor{Data: notes}); c.More(); {
		nameSize, size, kind := c.Uint(4), c.Uint(4), c.Uint(4)
		name := c.Bytes(nameSize)
		c.Bytes(-uint64(c.Pos) % align)
		content := c.Bytes(size)
		if kind == ntGNUBuildID && string(bytes.TrimRight(name, "\x00")) == "GNU" {
			return fmt.Sprintf("%x", content)
		}
		c.Bytes(-uint64(c.Pos) % align)
	}
	return ""
}
