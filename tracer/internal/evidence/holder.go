package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/trace"
)

// terminate is the symbol of std::terminate.
const terminate = "_ZSt9terminatev"

// holders emits each thread whose pthread_t it is shown, once.
type holders struct {
	*collector
	thread *Thread
	seen   map[int]bool
}

func (h *holders) check(word, where uint64, route trace.Route) {
	const maxHolders = 64
	// A thread's own pthread_t is its thread pointer, which turns up everywhere.
	tid, ok := h.Handles[word]
	ownID := tid == h.thread.TID && route != trace.RouteOperand
	isNew := ok && !h.seen[tid]
	if !isNew || ownID || len(h.seen) >= maxHolders {
		return
	}
	h.seen[tid] = true
	h.emit(&trace.Holder{At: h.thread.Event.At, Target: tid, Data: h.pointer(h.thread, where), Route: route})
}

// search looks through the object of the thread's running destructor, and the blocks that it points to.
func (h *holders) search() {
	const unknownSize, blockSize, maxBlocks = 64, 256, 32
	running := h.thread.Running
	if len(running) == 0 || running[len(running)-1].Object.Addr == 0 {
		return
	}
	object, size := running[len(running)-1].Object.Addr, uint64(unknownSize)
	if im, at := h.file(object); im != nil {
		if v, ok := im.Binary.VariableSymbol(at); ok && v.Size > 0 {
			size = min(v.Addr+v.Size-at, near)
		}
	}
	words := h.words(object, size)
	for _, word := range words {
		h.check(word, object, trace.RouteHeld)
	}
	words = slices.DeleteFunc(words, func(word uint64) bool {
		return word < near || h.Handles[word] != 0 || h.Mapped(word)
	})
	for _, block := range words[:min(len(words), maxBlocks)] {
		for _, word := range h.words(block, blockSize) {
			h.check(word, object, trace.RouteCode)
		}
	}
}

// threadDestructors are the symbols of libc++'s std::thread::~thread, which is in the library and never inlined.
var threadDestructors = []string{"_ZNSt3__16threadD1Ev", "_ZNSt3__16threadD2Ev"}

// terminated emits the thread whose std::thread was being destroyed, if that is why the program called std::terminate.
func (c *collector) terminated(t *Thread, path []*scope) {
	i := slices.IndexFunc(path, func(s *scope) bool {
		return s.site.Call != nil &&
			(s.site.Call.Symbol == terminate || slices.Contains(threadDestructors, s.site.Call.Symbol))
	})
	if i < 0 {
		return
	}
	h, s := &holders{c, t, map[int]bool{}}, path[i]
	if s.site.Call.Symbol == terminate {
		if h.guards(s) {
			return
		}
	} else if object, ok := c.evaluate(t, s, s.site.Args[0]).value(); ok {
		id, _ := c.word(object)
		h.check(id, object, trace.RouteOperand)
	}
	for word := range c.held(t, s) {
		h.check(word, 0, trace.RouteHeld)
		if id, ok := c.word(word); ok {
			h.check(id, word, trace.RouteHeld)
		}
	}
	h.search()
}

// guards checks the words that the code tested on its way to std::terminate. The destructor of std::thread
// tests its id, directly or by way of joinable. It reports whether every test could be worked out, so that
// nothing is left to guess.
func (h *holders) guards(s *scope) (settled bool) {
	settled = len(s.site.Guards) > 0
	for _, guard := range s.site.Guards {
		tr := h.evaluate(h.thread, s, guard)
		if len(tr.steps) > 1 {
			h.check(tr.steps[len(tr.steps)-1], tr.steps[0], trace.RouteOperand)
		}
		// A loop over a container is read for its first element, which need not be the one that failed.
		settled = settled && tr.whole && guard.Loads == 1
	}
	return settled
}
