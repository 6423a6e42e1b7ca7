package evidence

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
)

// Freeing a block overwrites only its first words, so a dead container still leads to most of what it owned.
// glibc's malloc keeps a block's size in the word before it, with three flags, and leaves it there when the
// block is freed. tcmalloc and mimalloc keep no header: all that shows is a first word which leads to the next
// free block. jemalloc writes nothing into a free block, so under it none is recognised.

// allocator is how a process's malloc marks its blocks.
type allocator uint8

const (
	withHeaders allocator = iota
	withLinks
	withoutMarks
)

func allocatorOf(space *addrspace.Space) allocator {
	for _, im := range space.Images() {
		switch name := im.Module.Name(); {
		case strings.HasPrefix(name, "libtcmalloc"), strings.HasPrefix(name, "libmimalloc"):
			return withLinks
		case strings.HasPrefix(name, "libjemalloc"):
			return withoutMarks
		}
	}
	return withHeaders
}

const (
	blockAlignment = 16
	// blockReach is how far into a block a field is looked for.
	blockReach = 256
)

// blockSize returns the distance from a block to the next, or 0 if no block seems to start at addr.
func (c *collector) blockSize(addr uint64) uint64 {
	const flags, largest = 7, 1 << 20
	if c.allocator != withHeaders {
		return 0
	}
	header, _ := c.word(addr - c.wordSize())
	if size := header &^ flags; addr%blockAlignment == 0 && size%blockAlignment == 0 && size < largest && !c.Mapped(addr) {
		return size
	}
	return 0
}

// floor returns the highest end of one of the sorted blocks that is not above addr, or 0.
func (c *collector) floor(blocks []uint64, addr uint64) (end uint64) {
	i, _ := slices.BinarySearch(blocks, addr-blockReach)
	for _, block := range blocks[i:] {
		if block > addr {
			break
		}
		if size := c.blockSize(block); size > 0 && block+size <= addr {
			end = max(end, block+size)
		}
	}
	return end
}

// isFree reports a block that is on one of malloc's lists.
func (c *collector) isFree(block uint64) bool {
	const pageShift, previousInUse = 12, 1
	size := c.blockSize(block)
	if size == 0 {
		return false
	}
	// Since glibc 2.32 a small block starts with the next of its size, mixed with its own page number.
	first, _ := c.word(block)
	if next := first ^ block>>pageShift; next == 0 || c.blockSize(next) == size || c.blockSize(next+2*c.wordSize()) == size {
		return true
	}
	// A large one is marked in the header of the block after it.
	after := c.words(block+size-2*c.wordSize(), 2*c.wordSize())
	return len(after) == 2 && after[0] == size && after[1]&previousInUse == 0
}

// freeBlock returns the start of the free block that addr is in, or 0.
func (c *collector) freeBlock(addr uint64) uint64 {
	if addr < 1<<16 || c.Mapped(addr) || !c.readable(addr) {
		return 0
	}
	if c.allocator == withLinks && c.isLinked(addr) {
		return addr
	}
	for block := addr &^ (blockAlignment - 1); addr-block < blockReach; block -= blockAlignment {
		if addr-block < c.blockSize(block) && c.isFree(block) {
			return block
		}
	}
	return 0
}

// isLinked reports a block that starts a list of its neighbours. Blocks of one size lie
// together, in a span of their own.
func (c *collector) isLinked(block uint64) bool {
	const spanSize = 64 << 10
	next, _ := c.word(block)
	after, ok := c.word(next)
	neighbour := func(other uint64) bool {
		return other != block && other%c.wordSize() == 0 && max(other, block)-min(other, block) < spanSize
	}
	return ok && neighbour(next) && (after == 0 || neighbour(after))
}

// mayEndList reports a block that looks like the last of a list of free ones. So does any whose first field is null.
func (c *collector) mayEndList(block uint64) bool {
	first, ok := c.word(block)
	return c.allocator == withLinks && ok && first == 0 && !c.Mapped(block)
}

// remains returns the part of a free block that still holds what it did: all but the allocator's links.
func (c *collector) remains(block uint64) (addr, size uint64) {
	if c.allocator == withLinks {
		return block + c.wordSize(), blockReach
	}
	links := 2 * c.wordSize()
	return block + links, min(c.blockSize(block)-links-c.wordSize(), near)
}

// sourceOfBadPointer returns the free block whose link the victim took for a pointer, or 0. It needs no reading of
// code, and so holds where the trail of an operand is lost. glibc mixes a block's link with its own page number.
// The last of a list therefore holds just that number, and from any other the mixing can be nearly undone.
func (c *collector) sourceOfBadPointer(t *Thread) uint64 {
	const pageShift, around = 12, 16 * near
	if c.allocator != withHeaders || c.Capture.Code <= 0 || len(t.Frames) == 0 {
		return 0
	}
	fault := c.Capture.Fault
	for reg := range arch.Reg(arch.MaxRegs) {
		link, known := t.Frames[t.Event.Interrupted].Regs.Get(reg)
		if !known || link < near || fault-link >= near {
			continue
		}
		next := link ^ link>>pageShift ^ link>>(2*pageShift) ^ link>>(3*pageShift)
		if block := cmp.Or(c.blockWithLink(link, link<<pageShift, near), c.blockWithLink(link, next-around, 2*around)); block != 0 {
			return block
		}
	}
	return 0
}

// blockWithLink searches a range for the one free block that starts with a link. It returns 0 if there are several.
func (c *collector) blockWithLink(link, start, size uint64) (found uint64) {
	for page := start &^ (near - 1); page < start+size; page += near {
		for i, word := range c.words(page, near) {
			if block := page + uint64(i)*c.wordSize(); word == link && c.isFree(block) {
				if found != 0 {
					return 0
				}
				found = block
			}
		}
	}
	return found
}
