package cpython

import (
	"encoding/binary"
	"io"
)

const (
	pageSize = 4096
	// budget bounds the bytes that one view fetches or decodes, whatever lengths and cycles the memory holds.
	budget = 64 << 20
)

// reader reads a process through a cache of its pages. What cannot be read is 0 or nil.
type reader struct {
	memory io.ReaderAt
	pages  map[uint64][]byte
	left   int
}

func newReader(memory io.ReaderAt) *reader {
	return &reader{memory: memory, pages: map[uint64][]byte{}, left: budget}
}

func (r *reader) page(start uint64) []byte {
	page, ok := r.pages[start]
	if !ok {
		r.left -= pageSize
		page = make([]byte, pageSize)
		if n, _ := r.memory.ReadAt(page, int64(start)); n < pageSize {
			page = nil
		}
		r.pages[start] = page
	}
	return page
}

// bytes returns n bytes, or nil. The caller must not change them.
func (r *reader) bytes(addr, n uint64) []byte {
	if addr < pageSize || r.left < 0 || n > uint64(r.left) {
		return nil
	}
	r.left -= int(n)
	var data []byte
	for n > 0 {
		offset := addr % pageSize
		page := r.page(addr - offset)
		if page == nil {
			return nil
		}
		part := page[offset:min(offset+n, pageSize)]
		if data == nil && uint64(len(part)) == n {
			return part
		}
		data = append(data, part...)
		addr += uint64(len(part))
		n -= uint64(len(part))
	}
	return data
}

func (r *reader) number(addr, size uint64) uint64 {
	var word [wordSize]byte
	copy(word[:], r.bytes(addr, size))
	return binary.LittleEndian.Uint64(word[:])
}

func (r *reader) word(addr uint64) uint64 { return r.number(addr, wordSize) }

func (r *reader) integer(addr uint64) int { return int(int32(r.number(addr, 4))) }

// list returns up to limit nodes of a linked list, and whether that is all of it. It stops at a cycle.
func (r *reader) list(node, next uint64, limit int) (nodes []uint64, whole bool) {
	seen := map[uint64]bool{}
	for node != 0 && len(nodes) < limit && !seen[node] && r.bytes(node+next, wordSize) != nil {
		seen[node] = true
		nodes = append(nodes, node)
		node = r.word(node + next)
	}
	return nodes, node == 0
}
