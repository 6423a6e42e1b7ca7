package probe

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// provider is a runtime that marks its objects' lives with USDT notes. Every marker
// has three arguments in registers: the object, its owner and the caller's return address.
type provider struct {
	name, runtime string
	markers       map[string]marker
}

type marker struct {
	kind   Kind
	object string
}

// note is one marker in .note.stapsdt.
type note struct {
	// addr is the marker's instruction, if .stapsdt.base is still at base.
	addr, base                uint64
	provider, name, arguments string
}

// parseNotes returns the markers in a section, up to any damage.
func parseNotes(data []byte, word int) (notes []note) {
	const header, typeMarker = 12, 3
	le := binary.LittleEndian
	padded := func(n uint32) uint64 { return (uint64(n) + 3) &^ 3 }
	address := func(b []byte) uint64 { return le.Uint64(append(slices.Clone(b[:word]), 0, 0, 0, 0)) }
	for len(data) >= header {
		ownerSize, size, kind := le.Uint32(data), le.Uint32(data[4:]), le.Uint32(data[8:])
		start := header + padded(ownerSize)
		if start+uint64(size) > uint64(len(data)) {
			break
		}
		owner, body := data[header:][:ownerSize], data[start:][:size]
		data = data[min(start+padded(size), uint64(len(data))):]
		if kind != typeMarker || string(owner) != "stapsdt\x00" || len(body) < 3*word {
			continue
		}
		if texts := bytes.SplitN(body[3*word:], []byte{0}, 4); len(texts) == 4 {
			notes = append(notes, note{address(body), address(body[word:]), string(texts[0]), string(texts[1]), string(texts[2])})
		}
	}
	return notes
}

// fetches turns arguments such as "8@%rsi 8@%rdx" into fetches.
func (n note) fetches(a *arch.Arch) (all []Fetch, ok bool) {
	for argument := range strings.FieldsSeq(n.arguments) {
		_, name, _ := strings.Cut(argument, "@")
		reg := slices.Index(a.RegNames, strings.TrimPrefix(name, "%"))
		if reg < 0 || len(all) == MaxValues {
			return nil, false
		}
		all = append(all, Fetch{Base: Register, Reg: arch.Reg(reg)})
	}
	return all, true
}

func (f *finder) markers(p provider) {
	if f.System {
		return
	}
	_, data, _ := f.binary.Section(".note.stapsdt")
	for _, n := range parseNotes(data, int(f.word)) {
		m, known := p.markers[n.name]
		if n.provider != p.name || !known {
			continue
		}
		if base, _, ok := f.binary.Section(".stapsdt.base"); ok && n.base != 0 {
			n.addr += base - n.base
		}
		fetch, ok := n.fetches(f.binary.Arch())
		if !ok || f.code().At(n.addr).Unsafe {
			f.missing(fmt.Sprintf("the marker %s:%s could not be probed", p.name, n.name))
			continue
		}
		f.Probes = append(f.Probes, &Probe{
			Kind: m.kind, Addr: n.addr, Fetch: fetch, Stack: m.kind == ObjectCreateReturn || m.kind == ObjectRelease,
			Object: &Object{Runtime: p.runtime, Type: m.object, API: n.name, Marked: true},
		})
	}
}
