package probe

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/ortrace/ortrace/symbolize/insn"
)

// ONNX Runtime's Python package has the runtime linked in, uses its C++ classes directly, and may be stripped. Two
// things that it cannot do without lead to the class InferenceSession all the same. The function that all its
// constructors end in, and that starts its pools, logs a sentence. And the class has type information, which
// pybind11 needs: its name leads to its table of virtual functions, whose first is the destructor.
const (
	sessionSentence = "Creating and using per session threadpools"
	sessionType     = "N11onnxruntime16InferenceSessionE\x00"
)

func (f *finder) onnxPython() {
	if !f.exports("PyInit_onnxruntime_pybind11_state") {
		return
	}
	f.Unseen = "ONNX Runtime's Python package makes its Env without a call that can be probed, so that is not recorded"
	constructor, destructor := f.onlyUserOf(f.textAt(sessionSentence)), f.virtualDestructor(sessionType)
	before := len(f.Probes)
	if constructor == 0 || destructor == 0 || !f.construction(constructor) || !f.release(destructor) {
		f.Probes = f.Probes[:before]
		f.Unseen = "the Env and the sessions of this build of ONNX Runtime's Python package are not recorded"
		return
	}
	made := &Object{Runtime: "ONNX Runtime", Type: "session", API: "InferenceSession"}
	destroyed := &Object{Runtime: "ONNX Runtime", Type: "session", API: "~InferenceSession"}
	for _, p := range f.Probes[before:] {
		p.Object = destroyed
		if p.Kind == ObjectCreate || p.Kind == ObjectCreateReturn {
			p.Object = made
		}
	}
}

// construction probes a method that makes the object which it is called on.
func (f *finder) construction(addr uint64) bool {
	fn := f.code().Opening(addr)
	if f.atEntry(fn, want(ObjectCreate, nil).withStack().saves(objectSlot, fn.Arg(0))) == nil {
		return false
	}
	exits := slices.DeleteFunc(f.code().Exits(addr), func(in *insn.Inst) bool { return in.Kind != insn.Return })
	for _, in := range exits {
		f.Probes = append(f.Probes, &Probe{
			Kind: ObjectCreateReturn, Addr: in.Addr, Guard: objectSlot, Save: objectSlot,
			Fetch: []Fetch{{Base: Saved, Slot: objectSlot}},
		})
	}
	return len(exits) > 0
}

// occurrences returns the addresses at which the file has some bytes.
func (f *finder) occurrences(wanted []byte) (addrs []uint64) {
	for _, s := range f.binary.Segments() {
		data := f.binary.Bytes(s.Addr, int(s.FileSize))
		for from := 0; ; from++ {
			i := bytes.Index(data[from:], wanted)
			if i < 0 {
				break
			}
			from += i
			addrs = append(addrs, s.Addr+uint64(from))
		}
	}
	return addrs
}

// textAt returns the address of the first string that starts with some text, or 0.
func (f *finder) textAt(text string) uint64 {
	for _, addr := range f.occurrences([]byte(text)) {
		// A letter before it makes it the tail of another string, as the name of a pointer's type is.
		if before := f.binary.Bytes(addr-1, 1); len(before) == 1 && (before[0] < 'A' || before[0] > 'z') {
			return addr
		}
	}
	return 0
}

// pointersTo returns the words that point to addr once the binary is loaded.
// The file has that address in the word itself, or as the last of the three words of its relocation.
func (f *finder) pointersTo(addr uint64) (words []uint64) {
	for _, at := range f.occurrences(binary.LittleEndian.AppendUint64(nil, addr)) {
		for _, word := range []uint64{f.binary.Pointer(at - 2*uint64(f.word)), at} {
			if _, relocated := f.binary.Relocation(word); relocated && f.binary.Pointer(word) == addr {
				words = append(words, word)
			}
		}
	}
	return words
}

// virtualDestructor returns the first virtual function of a class, given its mangled name, or 0.
func (f *finder) virtualDestructor(class string) uint64 {
	word, name := uint64(f.word), f.textAt(class)
	if name == 0 {
		return 0
	}
	for _, nameField := range f.pointersTo(name) {
		// A table starts with the offset 0 and the type information, whose second word is the name.
		for _, typeField := range f.pointersTo(nameField - word) {
			if first := f.binary.Pointer(typeField + word); f.binary.Pointer(typeField-word) == 0 && f.code().IsCode(first) {
				return first
			}
		}
	}
	return 0
}

// onlyUserOf returns the one function that takes the address of some data, or 0.
func (f *finder) onlyUserOf(data uint64) (function uint64) {
	if data == 0 {
		return 0
	}
	for _, s := range f.binary.Segments() {
		for _, at := range insn.For(f.binary.Arch()).AddressesOf(f.binary.Code(s.Addr, int(s.FileSize)), s.Addr, data) {
			start, _, _ := f.code().Extent(at)
			if function != 0 && start != function {
				return 0
			}
			function = start
		}
	}
	return function
}
