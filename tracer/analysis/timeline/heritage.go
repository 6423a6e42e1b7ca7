package timeline

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/trace"
)

// heritage is what a forked child gets of its parent. It leaves out what is over,
// or a server that reloads libraries and forks for days would cost its history squared.
type heritage struct {
	modules  []*Module
	keys     []*Key
	handlers []*Registration
	// These are the lengths that the process's own lists had at the last fork.
	seenModules, seenKeys, seenHandlers, seenRan int
}

// bequeath brings the heritage up to date. Children share the array of its handlers, which is therefore never changed.
func (p *Process) bequeath() *heritage {
	h := &p.live.heritage
	h.keys = slices.DeleteFunc(append(h.keys, p.Keys[h.seenKeys:]...), func(k *Key) bool { return k.Deleted != nil })
	h.handlers = append(h.handlers, p.Handlers[h.seenHandlers:]...)
	if len(p.ran) != h.seenRan {
		h.handlers = slices.DeleteFunc(slices.Clone(h.handlers), func(r *Registration) bool { return p.ran[r] })
	}
	h.modules = h.withoutReplaced(append(h.modules, p.Modules[h.seenModules:]...))
	h.seenModules, h.seenKeys, h.seenHandlers, h.seenRan = len(p.Modules), len(p.Keys), len(p.Handlers), len(p.ran)
	return h
}

// withoutReplaced drops each unloaded module whose place a later one has taken and left,
// unless it still has a destructor due.
func (h *heritage) withoutReplaced(modules []*Module) []*Module {
	var kept, gone []*Module
	for _, m := range slices.Backward(modules) {
		if m.Unloaded != nil {
			overlaps := func(later *Module) bool { return later.Start < m.End && m.Start < later.End }
			if !slices.ContainsFunc(gone, overlaps) {
				gone = append(gone, m)
			} else if !h.calls(m.Module) {
				continue
			}
		}
		kept = append(kept, m)
	}
	slices.Reverse(kept)
	return kept
}

// calls reports whether a key's destructor or an exit handler is in a module.
func (h *heritage) calls(m *trace.Module) bool {
	within := func(l *trace.Location) bool { return l != nil && l.Module == m }
	return slices.ContainsFunc(h.keys, func(k *Key) bool { return within(k.Destructor) }) ||
		slices.ContainsFunc(h.handlers, func(r *Registration) bool { return within(r.Function) })
}
