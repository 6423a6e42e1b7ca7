// Package inspect reads the state of libc out of a live process, without
// stopping it. It is internal to ortrace and may change in any release.
//
// The process may change its lists while they are read, or have corrupted them.
// Every walk is bounded, and what cannot be read is left out of the answer.
package inspect

import (
	"bytes"
	"encoding/binary"
	"io"
	"iter"
	"math"
	"strings"
	"sync"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/internal/probe"
)

// maxList bounds every list.
const maxList = 1 << 20

// Image is a binary as it is mapped.
type Image struct {
	Binary *symbolize.Binary
	Bias   uint64
	// Layout is that of the binary's probe.Set. Without it, each view searches libc again.
	Layout *probe.Layout
}

// Process is a view of a process. It is not safe for concurrent use.
type Process struct {
	memory
	arch   *arch.Arch
	images []Image
	// libc holds the images that may be part of libc, or a static program.
	libc   []Image
	fields map[string]uint64
	layout func() probe.Layout
	musl   func() bool
	// found is the descriptor of some thread, once one is known.
	found uint64
}

// New returns a view of the process whose memory mem reads, by address.
func New(mem io.ReaderAt, a *arch.Arch, images []Image) *Process {
	p := &Process{memory: memory{mem, uint64(a.WordSize)}, arch: a, images: images, fields: map[string]uint64{}}
	for _, image := range images {
		b := image.Binary
		stem, _, _ := strings.Cut(b.Soname(), ".")
		partOfLibc := stem == "libc" || stem == "libpthread" || strings.HasPrefix(stem, "ld-linux")
		standsAlone := stem == "" && b.Interp() == "" && len(b.Needed()) == 0
		if partOfLibc || standsAlone {
			p.libc = append(p.libc, image)
		}
	}
	p.layout = sync.OnceValue(p.findLayout)
	p.musl = sync.OnceValue(func() bool { return p.symbol("_dl_debug_addr", "__init_libc") != 0 })
	return p
}

// findLayout combines the layouts of libc's binaries, with addresses as the process has them.
func (p *Process) findLayout() (all probe.Layout) {
	for _, image := range p.libc {
		l := image.Layout
		if l == nil {
			l = &probe.Find(image.Binary).Layout
		}
		for to, addr := range map[*uint64]uint64{
			&all.Keys: l.Keys, &all.NoDestructor: l.NoDestructor, &all.Handlers: l.Handlers,
			&all.HandlerCount: l.HandlerCount, &all.Trampoline: l.Trampoline, &all.TLSListSlot: l.TLSListSlot,
		} {
			if *to == 0 && addr != 0 {
				*to = image.Bias + addr
			}
		}
		for to, offset := range map[*int64]int64{
			&all.Descriptor: l.Descriptor, &all.Values: l.Values, &all.Routine: l.Routine, &all.TLSList: l.TLSList,
		} {
			if *to == 0 {
				*to = offset
			}
		}
		all.TLSMangled = all.TLSMangled || l.TLSMangled
	}
	return all
}

// lookup returns the first of some names that libc defines.
func (p *Process) lookup(names ...string) (Image, symbolize.Symbol, bool) {
	for _, name := range names {
		for _, image := range p.libc {
			if s, ok := image.Binary.Lookup(name); ok {
				return image, s, true
			}
		}
	}
	return Image{}, symbolize.Symbol{}, false
}

// symbol returns the address in the process of the first of some names that libc defines, or 0.
func (p *Process) symbol(names ...string) uint64 {
	image, s, _ := p.lookup(names...)
	return image.Bias + s.Addr
}

// field returns the offset of a member of one of glibc's structures, or 0. glibc describes them for
// debuggers in symbols such as _thread_db_pthread_tid: a size in bits, a count and an offset.
func (p *Process) field(name string) uint64 {
	offset, known := p.fields[name]
	if !known {
		if image, s, ok := p.lookup("_thread_db_" + name); ok {
			if data := image.Binary.Bytes(s.Addr+8, 4); len(data) == 4 {
				offset = uint64(binary.LittleEndian.Uint32(data))
			}
		}
		p.fields[name] = offset
	}
	return offset
}

// isCode reports whether addr is in an executable segment of any image.
func (p *Process) isCode(addr uint64) bool {
	for _, image := range p.images {
		if len(image.Binary.Code(addr-image.Bias, 1)) > 0 {
			return true
		}
	}
	return false
}

// AbortMessage returns what glibc printed before it aborted, such as a failed assertion, or nothing.
func (p *Process) AbortMessage() string {
	const maxMessage = 4096
	message := p.symbol("__abort_msg")
	if message == 0 || p.wordAt(message) == 0 {
		return ""
	}
	// The text follows the size of its mapping, an int.
	return strings.TrimSpace(p.text(p.wordAt(message)+4, maxMessage))
}

// memory reads a process's words. What cannot be read is 0.
type memory struct {
	from io.ReaderAt
	word uint64
}

// read returns n bytes, or nil.
func (m memory) read(addr, n uint64) []byte {
	addr = arch.Host().Untagged(addr)
	if addr == 0 || addr > math.MaxInt64-n {
		return nil
	}
	data := make([]byte, n)
	if got, _ := m.from.ReadAt(data, int64(addr)); got < len(data) {
		return nil
	}
	return data
}

// words returns n words, or nil.
func (m memory) words(addr, n uint64) (words []uint64) {
	data := m.read(addr, n*m.word)
	if data != nil {
		words = make([]uint64, 0, n)
	}
	for ; len(data) > 0; data = data[m.word:] {
		if m.word == 4 {
			words = append(words, uint64(binary.LittleEndian.Uint32(data)))
		} else {
			words = append(words, binary.LittleEndian.Uint64(data))
		}
	}
	return words
}

func (m memory) wordAt(addr uint64) uint64 {
	if words := m.words(addr, 1); words != nil {
		return words[0]
	}
	return 0
}

func (m memory) intAt(addr uint64) int {
	if data := m.read(addr, 4); data != nil {
		return int(int32(binary.LittleEndian.Uint32(data)))
	}
	return 0
}

// add returns addr+offset as the process would compute it.
func (m memory) add(addr, offset uint64) uint64 {
	return (addr + offset) & (math.MaxUint64 >> (64 - 8*m.word))
}

// text returns a C string of up to limit bytes. It reads aligned pieces, none of which crosses into another page.
func (m memory) text(addr uint64, limit int) string {
	const piece = 256
	var text []byte
	for len(text) < limit {
		data := m.read(addr, piece-addr%piece)
		part, _, ended := bytes.Cut(data, []byte{0})
		text, addr = append(text, part...), addr+uint64(len(data))
		if ended || data == nil {
			break
		}
	}
	return string(text[:min(len(text), limit)])
}

// chain yields the nodes of a list whose links are at an offset, until it ends or comes round again.
func (m memory) chain(first, link uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		seen := map[uint64]bool{0: true}
		for node := first; !seen[node] && len(seen) <= maxList && yield(node); node = m.wordAt(node + link) {
			seen[node] = true
		}
	}
}
