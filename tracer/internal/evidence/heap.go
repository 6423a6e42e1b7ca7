package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/trace"
)

// dangling emits a free block that the failing operand came from, with the destructor that freed
// it, if that can be told.
func (c *collector) dangling(t *Thread, path []*scope, u *uses) {
	history := slices.DeleteFunc(c.history(t), func(call *trace.Call) bool { return call.Function == nil || call.Kind == trace.KeyDestructor })
	if len(history) == 0 && len(t.Running) == 0 && len(c.Shutdowns) == 0 && !c.Signalled {
		return
	}
	for _, use := range u.list {
		if use.Route != trace.RouteOperand {
			continue
		}
		block := c.freeBlock(use.Data.Addr)
		if block == 0 && c.mayEndList(use.Data.Addr) && c.formerOwner(t, history, use.Data.Addr) != nil {
			block = use.Data.Addr
		}
		if block != 0 {
			event := &trace.Dangling{At: t.Event.At, Frame: use.Frame}
			owner := c.formerOwner(t, history, block)
			event.Traced = owner != nil
			if owner == nil && !freesEarlier(path) {
				owner = c.onlyFreer(history)
			}
			if owner != nil {
				event.Function, event.Object = owner.Function, owner.Object.Addr
			}
			c.emit(event)
			if owner == nil {
				c.cleanups(t, path)
			}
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

// formerOwner returns the destructor from whose object a block is reached in the fewest steps,
// through free blocks alone.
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
		// The last block of a list has no link, so a step on the way need only be on the heap.
		onHeap := func() bool { return word >= 1<<16 && !c.Mapped(word) && c.readable(word) }
		if block == 0 && c.allocator == withLinks && onHeap() {
			block = word
		}
		if block != 0 && !seen[block] && len(seen) < maxBlocks {
			addr, size := c.remains(block)
			seen[block], queue = true, append(queue, reached{owner, addr, size})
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
