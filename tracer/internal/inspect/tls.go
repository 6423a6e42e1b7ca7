package inspect

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize"
)

// TLSBlock returns the address of a module's thread-local block in one thread, if the
// thread has one. A link map of 0 stands for a static program.
func (p *Process) TLSBlock(tp, linkMap uint64) (base uint64, ok bool) {
	if offset, ok := p.StaticTLS(linkMap); ok {
		return tp + uint64(offset), true
	}
	id, vector := p.moduleID(linkMap), p.wordAt(p.vectorSlot(tp))
	length, entry := vector, p.word
	if !p.musl() {
		length, entry = vector-2*p.word, 2*p.word
	}
	if id == 0 || id > p.wordAt(length) {
		return 0, false
	}
	// glibc allocates a block on first use, and until then its entry is -1.
	base = p.wordAt(vector + id*entry)
	return base, base != 0 && p.add(base, 1) != 0
}

// vectorSlot returns the word that points to a thread's vector of blocks, which is indexed by module id.
func (p *Process) vectorSlot(tp uint64) uint64 {
	switch {
	case p.arch.TLSBelow:
		return tp + p.word
	case p.musl():
		return tp - p.word
	}
	return tp
}

// StaticTLS returns the offset of a module's block from the thread pointer, if that is the same in every thread.
func (p *Process) StaticTLS(linkMap uint64) (offset int64, ok bool) {
	if field := p.field("link_map_l_tls_offset"); field != 0 && linkMap != 0 {
		// 0 is for no block, and -1 or -2 for one that is allocated for each thread.
		distance := p.wordAt(linkMap + field)
		if distance == 0 || distance >= 1<<31 {
			return 0, false
		}
		if p.arch.TLSBelow {
			return -int64(distance), true
		}
		return int64(distance), true
	}
	image, ok := p.imageOf(linkMap)
	if !ok {
		return 0, false
	}
	size, align := image.Binary.TLS()
	if size == 0 || p.wordAt(linkMap+4*p.word) != 0 && linkMap != 0 {
		return 0, false
	}
	// The first in the list is the program.
	return p.arch.ProgramTLS(size, align), true
}

// imageOf returns the image whose dynamic section a link map points to.
func (p *Process) imageOf(linkMap uint64) (Image, bool) {
	dynamic := p.wordAt(linkMap + 2*p.word)
	i := slices.IndexFunc(p.images, func(image Image) bool {
		if linkMap == 0 {
			return image.Binary.Soname() == "" && image.Binary.Interp() == ""
		}
		return image.Bias+image.Binary.Dynamic() == dynamic
	})
	if i < 0 {
		return Image{}, false
	}
	return p.images[i], true
}

// moduleID returns a module's index in a thread's vector, or 0.
func (p *Process) moduleID(linkMap uint64) uint64 {
	if field := p.field("link_map_l_tls_modid"); field != 0 {
		return p.wordAt(linkMap + field)
	}
	// Where libc does not describe its link map, the loader has still written the id into the module's GOT.
	image, ok := p.imageOf(linkMap)
	if !ok {
		return 0
	}
	got, data, _ := image.Binary.Section(".got")
	for slot := got; slot < got+uint64(len(data)); slot += p.word {
		if r, ok := image.Binary.Relocation(slot); ok && r.Kind == symbolize.TLSModule && (r.Symbol == "" || r.Defined) {
			return p.wordAt(image.Bias + slot)
		}
	}
	return 0
}
