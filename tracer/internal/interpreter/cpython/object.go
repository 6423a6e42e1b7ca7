package cpython

import (
	"encoding/binary"
	"slices"
	"strings"
)

// The flags of a type.
const (
	inlineValues = 1 << 2
	managedDict  = 1 << 4
	bytesType    = 1 << 27
	stringType   = 1 << 28
)

const (
	// maxString is PATH_MAX, since the longest strings that are read are the names of files.
	maxString     = 4096
	maxAttributes = 256
)

// reference reads a pointer to an object. From 3.14 a frame keeps flags in the low bits of those.
func (v *view) reference(addr uint64) uint64 { return v.word(addr) &^ 3 }

func (v *view) typeOf(object uint64) uint64 { return v.word(object + v.ObjectType) }

func (v *view) flags(object uint64) uint64 { return v.word(v.typeOf(object) + v.TypeFlags) }

// is tells an object's type by its name. Its address would not do: a program that embeds Python may have its own copy.
func (v *view) is(object uint64, typeName string) bool {
	name := v.bytes(v.word(v.typeOf(object)+v.TypeName), uint64(len(typeName))+1)
	return string(name) == typeName+"\x00"
}

// text returns the value of a str, or "".
func (v *view) text(object uint64) string {
	const compact, ascii = 1 << 5, 1 << 6
	length, state := v.word(object+v.StringLength), v.number(object+v.StringState, 1)
	width := state >> 2 & 7
	isString := v.flags(object)&stringType != 0 && state&compact != 0
	if !isString || length > maxString || !slices.Contains([]uint64{1, 2, 4}, width) {
		return ""
	}
	start := v.StringCompact
	if state&ascii != 0 {
		start = v.StringASCII
	}
	var text strings.Builder
	for data := v.bytes(object+start, length*width); len(data) > 0; data = data[width:] {
		var char [4]byte
		copy(char[:], data[:width])
		text.WriteRune(rune(binary.LittleEndian.Uint32(char[:])))
	}
	return text.String()
}

// attribute returns what an instance has under a name in its own dictionary, or 0.
func (v *view) attribute(object uint64, name string) uint64 {
	keys, values := v.attributes(object)
	entries, size, count := v.entries(keys)
	for i := range min(count, maxAttributes) {
		// Every kind of entry ends in its key and its value.
		end := entries + (i+1)*size
		if v.text(v.word(end-2*wordSize)) != name {
			continue
		}
		if values != 0 {
			return v.word(values + v.Values + i*wordSize)
		}
		return v.word(end - wordSize)
	}
	return 0
}

// attributes returns the keys of an instance's dictionary, and its values unless those are stored with the keys.
// From 3.11 an instance has no dictionary until it needs one. It has only values, and its class has the keys.
func (v *view) attributes(object uint64) (keys, values uint64) {
	class := v.typeOf(object)
	dict := v.word(object + v.word(class+v.TypeDictOffset))
	if v.Minor >= 11 && v.flags(object)&managedDict != 0 {
		dict = v.word(object - 3*wordSize)
		switch {
		case v.Minor == 11 && dict == 0:
			values = v.word(object - 4*wordSize)
		case v.Minor == 12 && dict&1 != 0:
			values = dict + 1
		case v.Minor >= 13 && dict == 0 && v.flags(object)&inlineValues != 0:
			values = object + v.word(class+v.TypeSize)
		}
	}
	switch {
	case values != 0:
		return v.word(class + v.TypeKeys), values
	case v.is(dict, "dict"):
		return v.word(dict + v.DictKeys), v.word(dict + v.DictValues)
	}
	return 0, 0
}

// entries returns the address, the size and the number of a dictionary's entries, which follow its hash table.
func (v *view) entries(keys uint64) (addr, size, count uint64) {
	if v.Minor >= 11 {
		const generalKeys = 0 // Only these store their hashes.
		size = 2 * wordSize
		if v.number(keys+v.KeysKind, 1) == generalKeys {
			size += wordSize
		}
		return keys + v.KeysIndices + 1<<v.number(keys+v.KeysIndexBytes, 1), size, v.word(keys + v.KeysEntries)
	}
	// Before 3.11 this struct is in Objects/dict-common.h, which is not installed.
	const slotsAt, countAt, tableAt = 8, 32, 40
	table := v.word(keys + slotsAt)
	if table > 0xff {
		table *= 2
	}
	return keys + tableAt + table, 3 * wordSize, v.word(keys + countAt)
}
