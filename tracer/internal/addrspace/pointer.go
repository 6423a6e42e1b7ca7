package addrspace

import "slices"

// OnlyPointers returns an object's words with 0 for each that is not a pointer. The others are the program's data,
// such as the start of a password, and have no place in a trace.
func (s *Space) OnlyPointers(words [2]uint64) [2]uint64 {
	for i, word := range words {
		if !s.isPointer(word) {
			words[i] = 0
		}
	}
	return words
}

// isPointer goes by the look of a word, since the process may be gone. A short string looks much like
// an address, so a word that could be either has to lie near a module, as libc's heaps do.
func (s *Space) isPointer(word uint64) bool {
	const lowest = 0x400000
	if word < lowest || word >= s.Arch.UserEnd || word%4 != 0 {
		return false
	}
	near := uint64(16 << 30)
	if s.Arch.WordSize == 4 {
		near = 128 << 20
	}
	return !isText(word) || slices.ContainsFunc(s.loaded, func(im *Image) bool {
		return word+near >= im.Module.Start && word < im.Module.End+near
	})
}

func isText(word uint64) bool {
	for ; word != 0; word >>= 8 {
		if c := byte(word); c < ' ' || c > '~' {
			return false
		}
	}
	return true
}
