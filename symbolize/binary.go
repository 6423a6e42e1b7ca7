package symbolize

import (
	"debug/elf"
	"fmt"
	"math"
	"os"
	"sync"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/internal/cursor"
	"github.com/ortrace/ortrace/symbolize/internal/debuginfo"
	"github.com/ortrace/ortrace/symbolize/internal/elfimage"
	"github.com/ortrace/ortrace/symbolize/unwind"
)

// Binary is an executable or a shared library. Callers must not change the slices it returns.
type Binary struct {
	path     string
	image    *elfimage.Image
	arch     *arch.Arch
	segments []Segment
	head     []byte
	buildID  string

	// These are unset for an image in memory.
	cache *Cache
	roots []string // where to look for debug files
	file  *os.File
	info  os.FileInfo
	// online marks a binary that asks the debuginfod servers.
	online     bool
	onlineTwin func() *Binary

	dynamic      func() *dynamic
	symtab       func() symbolTable
	functions    func() symbolIndex
	ownFunctions func() symbolIndex // without opening another file
	objects      func() symbolIndex
	tlsObjects   func() symbolIndex
	relocations  func() *relocations
	table        func() *unwind.Table
	debugFile    func() debugFile
	dwarf        func() *debuginfo.Info
	goTable      func() *goTable
	lookups      sync.Map // name to Symbol, for .symtab
}

// Segment is a loadable segment.
type Segment struct {
	Addr, Size, FileSize uint64
	Write, Exec          bool
}

// Parse reads an ELF image that has no file, such as the vDSO.
func Parse(name string, image []byte) (*Binary, error) {
	m, err := elfimage.Parse(image)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	b, err := newBinary(name, m)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return b, nil
}

func newBinary(path string, m *elfimage.Image) (*Binary, error) {
	b := &Binary{path: path, image: m, head: m.Read(0, headSize), buildID: m.BuildID()}
	b.arch = arch.Of(m.Machine, m.WordSize)
	if b.arch == nil {
		return nil, fmt.Errorf("built for %d-bit %v, which is not supported", 8*m.WordSize, m.Machine)
	}
	for _, p := range m.Progs {
		if p.Type == elf.PT_LOAD {
			b.segments = append(b.segments, Segment{p.Vaddr, p.Memsz, p.Filesz, p.Flags&elf.PF_W != 0, p.Flags&elf.PF_X != 0})
		}
	}
	b.dynamic = sync.OnceValue(func() *dynamic { return readDynamic(m) })
	b.symtab = sync.OnceValue(func() symbolTable { return readSymtab(m) })
	symbols := sync.OnceValue(b.allSymbols)
	b.ownFunctions = sync.OnceValue(func() symbolIndex { return b.indexSymbols(Func, b.symtab()) })
	b.functions = sync.OnceValue(func() symbolIndex {
		if b.symtab().count() > 0 {
			return b.ownFunctions()
		}
		return b.indexSymbols(Func, symbols())
	})
	b.objects = sync.OnceValue(func() symbolIndex { return b.indexSymbols(Object, symbols()) })
	b.tlsObjects = sync.OnceValue(func() symbolIndex { return b.indexSymbols(TLS, symbols()) })
	b.debugFile = sync.OnceValue(b.findDebugFile)
	b.onlineTwin = sync.OnceValue(b.newOnlineTwin)
	b.dwarf = sync.OnceValue(b.openDWARF)
	b.goTable = sync.OnceValue(b.readGoTable)
	b.relocations = sync.OnceValue(b.readRelocations)
	b.table = sync.OnceValue(b.newTable)
	return b, nil
}

// Path returns the path that the binary was first opened by, without the root.
func (b *Binary) Path() string { return b.path }

// File returns the open file, which the Cache owns. It is nil for a parsed image.
func (b *Binary) File() *os.File { return b.file }

// BuildID returns the GNU build id in hexadecimal, or nothing.
func (b *Binary) BuildID() string { return b.buildID }

// Arch returns the instruction set.
func (b *Binary) Arch() *arch.Arch { return b.arch }

// Entry returns the address of the first instruction.
func (b *Binary) Entry() uint64 { return b.image.Entry }

// Dynamic returns the address of the dynamic section, or zero.
func (b *Binary) Dynamic() uint64 { return b.image.Prog(elf.PT_DYNAMIC).Vaddr }

// Segments returns the loadable segments.
func (b *Binary) Segments() []Segment { return b.segments }

// Head returns the first 1024 bytes of the file.
func (b *Binary) Head() []byte { return b.head }

// Interp returns the path of the dynamic loader, or nothing.
func (b *Binary) Interp() string {
	p := b.image.Prog(elf.PT_INTERP)
	return string(cursor.String(b.image.Read(p.Off, p.Filesz), 0))
}

// Extent returns the addresses that the loadable segments span, not rounded to pages.
func (b *Binary) Extent() (lo, hi uint64) {
	lo = math.MaxUint64
	for _, s := range b.segments {
		lo, hi = min(lo, s.Addr), max(hi, s.Addr+s.Size)
	}
	return min(lo, hi), hi
}

// TLS returns the size and alignment of the thread-local block, or zeros.
func (b *Binary) TLS() (size, align uint64) {
	p := b.image.Prog(elf.PT_TLS)
	return p.Memsz, p.Align
}

// Section returns a section's address and its content, decompressed. A section such as .bss has no content.
func (b *Binary) Section(name string) (addr uint64, data []byte, ok bool) {
	for _, s := range b.image.Sections() {
		if s.Name == name {
			return s.Addr, s.Data(), true
		}
	}
	return 0, nil, false
}

// Bytes returns up to n bytes of the file at addr, within one segment.
func (b *Binary) Bytes(addr uint64, n int) []byte { return b.image.At(addr, uint64(max(n, 0))) }

// Code is Bytes for executable segments only, as unwind.Module needs.
func (b *Binary) Code(addr uint64, n int) []byte {
	if p := b.image.Load(addr); p == nil || p.Flags&elf.PF_X == 0 {
		return nil
	}
	return b.Bytes(addr, n)
}

// Offset returns where addr is in the file.
func (b *Binary) Offset(addr uint64) (uint64, bool) {
	p := b.image.Load(addr)
	if p == nil {
		return 0, false
	}
	return p.Off + addr - p.Vaddr, true
}

// IsGo reports whether the binary holds a Go runtime.
func (b *Binary) IsGo() bool {
	return b.image.Section(".go.buildinfo") != nil || b.image.Section(".gopclntab") != nil || b.image.Section(".note.go.buildid") != nil
}

// Table returns the unwind table. It is never nil.
func (b *Binary) Table() *unwind.Table { return b.table() }

func (b *Binary) newTable() *unwind.Table {
	m := b.image
	header := m.Prog(elf.PT_GNU_EH_FRAME)
	return unwind.NewTable(b.arch, unwind.Source{
		Read:       m.At,
		Header:     header.Vaddr,
		HeaderSize: header.Filesz,
		EHFrame: func() (uint64, []byte) {
			addr, data, _ := b.Section(".eh_frame")
			return addr, data
		},
		DebugFrame: func() []byte { return m.Section(".debug_frame").Data() },
		FunctionStart: func(addr uint64) (uint64, bool) {
			s, ok := b.ownFunctions().containing(addr)
			return s.Addr, ok
		},
		Entry: m.Entry,
		Go:    b.IsGo(),
	})
}

// FunctionExtent returns the bounds of the function that contains addr. It
// takes them from the unwind table, which is cheap, and failing that from symbols.
func (b *Binary) FunctionExtent(addr uint64) (start, end uint64, ok bool) {
	if start, end, ok = b.Table().Extent(addr); ok {
		return start, end, true
	}
	s, ok := b.Function(addr)
	return s.Addr, s.Addr + s.Size, ok
}
