package evidence

import (
	"encoding/binary"
	"io"
	"slices"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/libcname"
	"github.com/ortrace/ortrace/tracer/trace"
)

// program shows a process to the disassembler. Without its memory, bindings are worked out from the files.
type program struct {
	space  *addrspace.Space
	memory io.ReaderAt
	reader *disasm.Reader
	// tls numbers the images whose thread-local variables have been met.
	tls   []*addrspace.Image
	gots  map[*addrspace.Image][2]span
	slots map[uint64]slot
	// interpreterToo has an interpreter's code read like the program's own.
	interpreterToo bool
}

type span struct{ start, size uint64 }

func (s span) contains(addr uint64) bool { return addr-s.start < s.size }

type slot struct {
	value  disasm.Value
	symbol string
}

func newProgram(s *addrspace.Space, memory io.ReaderAt) *program {
	p := &program{space: s, memory: memory, gots: map[*addrspace.Image][2]span{}, slots: map[uint64]slot{}}
	p.reader = disasm.NewReader(s.Arch, p)
	return p
}

// file returns the readable image at addr, and the address within its file. The code of an unloaded one counts.
func (p *program) file(addr uint64) (*addrspace.Image, uint64) {
	if im := p.space.Image(addr); im != nil && im.Binary != nil {
		return im, addr - im.Module.Bias
	}
	return nil, 0
}

// own reports code of the program's own, as opposed to that of libc.
func (p *program) own(addr uint64) bool {
	im, _ := p.file(addr)
	// An interpreter's code is huge, and what it does with data depends on the program that it runs.
	if im == nil || im.Module.System || im.Module.Interpreter && !p.interpreterToo {
		return false
	}
	return im.Executable(addr) && (!im.Probes.Libc || !libcname.Is(p.enclosing(addr)))
}

func (p *program) wordSize() uint64 { return uint64(p.space.Arch.WordSize) }

func (p *program) word(addr uint64) (uint64, bool) { return p.wordIn(p.memory, addr) }

func (p *program) wordIn(memory io.ReaderAt, addr uint64) (uint64, bool) {
	if memory == nil || int64(addr) < 0 {
		return 0, false
	}
	var b [8]byte
	_, err := memory.ReadAt(b[:p.wordSize()], int64(addr))
	return p.space.Arch.Untagged(binary.LittleEndian.Uint64(b[:])), err == nil
}

// words returns the words of a range, or as many as can be read.
func (p *program) words(addr, size uint64) []uint64 {
	if p.memory == nil || int64(addr) < 0 {
		return nil
	}
	b := make([]byte, size+8)
	n, _ := p.memory.ReadAt(b[:size], int64(addr))
	a, w := p.space.Arch, p.space.Arch.WordSize
	words := make([]uint64, n/w)
	for i := range words {
		words[i] = a.Untagged(a.Word(binary.LittleEndian.Uint64(b[i*w:])))
	}
	return words
}

func (p *program) Code(addr uint64, n int) []byte {
	if im, at := p.file(addr); im != nil {
		return im.Binary.Code(at, n)
	}
	return nil
}

func (p *program) Extent(addr uint64) (start, end uint64, ok bool) {
	im, at := p.file(addr)
	if im == nil {
		return 0, 0, false
	}
	start, end, ok = im.Binary.FunctionExtent(at)
	return start + im.Module.Bias, end + im.Module.Bias, ok
}

func (p *program) Mapped(addr uint64) bool { return p.space.Image(addr) != nil }

func (p *program) Symbol(addr uint64) (name string, read bool) {
	im, at := p.file(addr)
	if im == nil {
		return "", false
	}
	if symbol, ok := im.Binary.Function(at); ok && symbol.Addr == at {
		name = symbol.Name
	}
	return name, p.own(addr) && !im.Binary.IsGo()
}

// enclosing returns the name of the function around addr, as in the symbol table.
func (p *program) enclosing(addr uint64) string {
	im, at := p.file(addr)
	if im == nil {
		return ""
	}
	symbol, _ := im.Binary.Function(at)
	return symbol.Name
}

func (p *program) Slot(addr uint64) (disasm.Value, string, bool) {
	im, at := p.file(addr)
	if im == nil {
		return disasm.Value{}, "", false
	}
	// Pointers in ordinary data have relocations too, but the program may change those.
	got, ok := p.gots[im]
	if !ok {
		for i, name := range []string{".got", ".got.plt"} {
			start, data, _ := im.Binary.Section(name)
			got[i] = span{start, uint64(len(data))}
		}
		p.gots[im] = got
	}
	if !got[0].contains(at) && !got[1].contains(at) {
		return disasm.Value{}, "", false
	}
	s, ok := p.slots[addr]
	if !ok {
		s = p.readSlot(im, at)
		p.slots[addr] = s
	}
	return s.value, s.symbol, true
}

func (p *program) readSlot(im *addrspace.Image, at uint64) slot {
	bias := im.Module.Bias
	r, relocated := im.Binary.Relocation(at)
	s := slot{disasm.Value{Base: disasm.Unknown}, r.Symbol}
	switch {
	case !relocated:
		s.value = disasm.Number(p.fileWord(im, at))
	case r.Kind == symbolize.Relative:
		s.value = disasm.Number(bias + uint64(r.Addend))
	case r.Kind == symbolize.Address || r.Kind == symbolize.JumpSlot:
		// Until its first call, a lazy slot leads back into the PLT.
		live, ok := p.word(bias + at)
		bound := r.Kind == symbolize.Address || !im.Contains(live) || r.Defined && live == bias+r.Value
		if ok && bound {
			s.value = disasm.Number(live)
		} else if owner, addr := p.definition(im, r); owner != nil {
			s.value = disasm.Number(owner.Module.Bias + addr + uint64(r.Addend))
		}
	case r.Kind == symbolize.TLSModule || r.Kind == symbolize.TLSPointerOffset || r.Kind == symbolize.TLSDesc:
		owner, offset := im, uint64(0)
		if r.Symbol != "" {
			owner, offset = p.definition(im, r)
		} else if r.Kind == symbolize.TLSModule {
			offset = p.fileWord(im, at+p.wordSize()) // The linker has filled in the offset that follows.
		}
		if owner == nil {
			break
		}
		if !slices.Contains(p.tls, owner) {
			p.tls = append(p.tls, owner)
		}
		s.value = disasm.Value{Base: disasm.ThreadLocal, ID: uint32(slices.Index(p.tls, owner)), Offset: int64(offset) + r.Addend}
	}
	return s
}

// initialValue returns what the loader stored in a pointer that v was read from, such as an entry of .init_array.
func (p *program) initialValue(v disasm.Value) (uint64, bool) {
	from, _ := v.Source()
	addr, exact := from.Exact()
	im, at := p.file(addr)
	if !exact || im == nil {
		return 0, false
	}
	return p.readSlot(im, at).value.Exact()
}

func (p *program) fileWord(im *addrspace.Image, at uint64) uint64 {
	var b [8]byte
	copy(b[:], im.Binary.Bytes(at, p.space.Arch.WordSize))
	return binary.LittleEndian.Uint64(b[:])
}

// definition guesses what the loader chose for a symbol: the program's definition, else the module's own,
// else that of a system library, else any.
func (p *program) definition(from *addrspace.Image, r symbolize.Relocation) (owner *addrspace.Image, addr uint64) {
	if r.Defined {
		owner, addr = from, r.Value
	}
	search := func(among func(*trace.Module) bool) bool {
		for _, im := range p.space.Images() {
			if im.Binary == nil || !among(im.Module) {
				continue
			}
			if symbol, ok := im.Binary.Exported(r.Symbol); ok {
				owner, addr = im, symbol.Addr
				return true
			}
		}
		return false
	}
	if search(func(m *trace.Module) bool { return m.Main }) || owner != nil {
		return owner, addr
	}
	if !search(func(m *trace.Module) bool { return m.System }) {
		search(func(m *trace.Module) bool { return !m.System })
	}
	return owner, addr
}
