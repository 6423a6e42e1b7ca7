package ptrace

import (
	"encoding/binary"
	"io"
	"os"
)

var pageSize = uint64(os.Getpagesize())

const (
	// The kernel's cost of a read is mostly fixed up to this size, and then grows.
	blockSize  = 1024
	blockCount = 64
)

// pages caches the memory of a process for the length of one stop: an unwinder
// reads a word at a time, and each read would be a system call.
type pages struct {
	memory io.ReaderAt
	epoch  uint64
	blocks [blockCount]struct {
		addr, epoch uint64
		data        [blockSize]byte
	}
}

func (c *pages) reset(memory io.ReaderAt) {
	c.memory = memory
	c.epoch++
}

// ReadAt implements io.ReaderAt.
func (c *pages) ReadAt(into []byte, addr int64) (int, error) {
	if len(into) > blockSize {
		return c.memory.ReadAt(into, addr)
	}
	for n := 0; n < len(into); {
		at := uint64(addr) + uint64(n)
		start := at &^ (blockSize - 1)
		block := &c.blocks[at/blockSize%blockCount]
		if block.addr != start || block.epoch != c.epoch {
			if _, err := c.memory.ReadAt(block.data[:], int64(start)); err != nil {
				return n, err
			}
			block.addr, block.epoch = start, c.epoch
		}
		n += copy(into[n:], block.data[at-start:])
	}
	return len(into), nil
}

func (c *pages) word(addr uint64, size int) (uint64, bool) {
	var word [8]byte
	if _, err := c.ReadAt(word[:size], int64(addr)); err != nil {
		return 0, false
	}
	return binary.LittleEndian.Uint64(word[:]), true
}
