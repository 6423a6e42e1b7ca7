package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/trace"
)

// glibc's malloc keeps a block's size in the word before it, with three flags, and leaves it there when
// the block is freed. Freeing overwrites only the first words, so a dead container still leads to most
// of what it owned. Under another allocator none of this is recognised, and nothing is concluded.

const (
	blockAlignment = 16
	// blockReach is how far into a block a field is looked for.
	blockReach = 256
)

// blockSize returns the distance from a block to the next, or 0 if no block seems to start at addr.
func (c *collector) blockSize(addr uint64) uint64 {
	const flags, largest = 7, 1 << 20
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
	for block := addr &^ (blockAlignment - 1); addr-block < blockReach; block -= blockAlignment {
		if addr-block < c.blockSize(block) && c.isFree(block) {
			return block
		}
	}
	return 0
}

// dangling emits a free block that the failing operand came from, with the destructor that freed it, if that can be told.
func (c *collector) dangling(t *Thread, path []*scope, u *uses) {
	history := slices.DeleteFunc(c.history(t), func(call *trace.Call) bool { return call.Function == nil || call.Kind == trace.KeyDestructor })
	if len(history) == 0 && len(t.Running) == 0 && len(c.Shutdowns) == 0 {
		return
	}
	for _, use := range u.list {
		if use.Route != trace.RouteOperand {
			continue
		}
		if block := c.freeBlock(use.Data.Addr); block != 0 {
			event := &trace.Dangling{At: t.Event.At, Frame: use.Frame}
			owner := c.formerOwner(t, history, block)
			if event.Traced = owner != nil; owner == nil && !freesEarlier(path) {
				owner = c.onlyFreer(history)
			}
			if owner != nil {
				event.Function, event.Object = owner.Function, owner.Object.Addr
			}
			c.emit(event)
			return
		}
	}
}

// freesEarlier reports a thread that has freed something on its way to where it is, and so may itself be at fault.
func freesEarlier(path []*scope) bool {
	return slices.ContainsFunc(path, func(s *scope) bool {
		return slices.ContainsFunc(s.site.Before, func(r disasm.Ref) bool { return r.Access&disasm.Free != 0 && r.PC != s.site.PC })
	})
}

// formerOwner returns the destructor from whose object a block is reached in the fewest steps, through free blocks alone.
func (c *collector) formerOwner(t *Thread, history []*trace.Call, target uint64) *trace.Call {
	const maxOwners, maxBlocks, maxWords = 256, 4096, 20_000
	type reached struct {
		owner      *trace.Call
		addr, size uint64
	}
	var queue []reached
	seen, looked := map[uint64]bool{}, 0
	visit := func(owner *trace.Call, word uint64) bool {
		looked++
		block := c.freeBlock(word)
		if block != 0 && !seen[block] && len(seen) < maxBlocks {
			// The first two words are malloc's, and lead to blocks of other owners.
			links := 2 * c.wordSize()
			seen[block], queue = true, append(queue, reached{owner, block + links, min(c.blockSize(block)-links-c.wordSize(), near)})
		}
		return block == target
	}
	for _, call := range history[:min(len(history), maxOwners)] {
		if call.Object.Addr == 0 || call.Kind == trace.TLSDestructor && call.TID != t.TID {
			continue
		}
		if visit(call, call.Held[0]) {
			return call
		}
		if im, at := c.file(call.Object.Addr); im != nil {
			if v, ok := im.Binary.VariableSymbol(at); ok {
				queue = append(queue, reached{call, call.Object.Addr, min(v.Addr+v.Size-at, near)})
			}
		}
	}
	for ; len(queue) > 0 && looked < maxWords; queue = queue[1:] {
		for _, word := range c.words(queue[0].addr, queue[0].size) {
			if visit(queue[0].owner, word) {
				return queue[0].owner
			}
		}
	}
	return nil
}

// onlyFreer returns the destructor that frees blocks to which no pointer is left, if there is just one.
// That is one which frees what other blocks lead to, or which clears the variable that it has freed.
func (c *collector) onlyFreer(history []*trace.Call) (only *trace.Call) {
	if len(history) > fewDestructors {
		return nil
	}
	for _, call := range history {
		if !c.own(call.Function.Addr) {
			continue
		}
		fn := c.reader.Function(call.Function.Addr, frameBudget)
		if !slices.ContainsFunc(fn.Refs, func(r disasm.Ref) bool {
			root, global := r.Data.Root().Exact()
			return r.Access&disasm.Free != 0 && (r.Data.Loads > 1 || r.Data.Loads == 1 && (r.Data.Vague || global && fn.Does(root)&disasm.Clear != 0))
		}) {
			continue
		}
		if only != nil {
			return nil
		}
		only = call
	}
	return only
}
