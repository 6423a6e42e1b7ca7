package evidence

import (
	"maps"
	"slices"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/trace"
)

const keyAccess = disasm.GetKey | disasm.SetKey

// Destructor emits what a key destructor does with its argument, and which keys it uses.
func Destructor(at trace.At, s *addrspace.Space, function uint64, emit func(trace.Event)) {
	p := newProgram(s, nil)
	if _, read := p.Symbol(function); !read || s.Loaded(function) == nil {
		return
	}
	fn := p.reader.Function(function, destructorBudget)
	effect := p.effect(at, fn)
	for _, ref := range fn.Refs {
		if addr, ok := ref.Data.Exact(); ok && ref.Access&keyAccess != 0 {
			effect.Touches = append(effect.Touches,
				trace.Touch{Data: s.Pointer(addr), Access: access(ref.Access & keyAccess)})
		}
	}
	emit(effect)
}

// keyReads finds the keys that destructors use by way of a pointer or a copy, which takes the process's memory.
func (c *collector) keyReads(victim *Thread) {
	const maxKeys = 16
	seen := map[*trace.Location]bool{}
	for _, index := range slices.Sorted(maps.Keys(c.Keys)) {
		key := c.Keys[index]
		root := &scope{}
		if victim != nil {
			for _, call := range victim.Running {
				if call.Kind == trace.KeyDestructor && call.Key == index {
					root.call = call
				}
			}
		}
		if key.Destructor == nil || !c.own(key.Destructor.Addr) || key.Holder.Variable != nil {
			continue
		}
		// A destructor that is not running is read only once, and only if that is cheap.
		if root.call == nil && (seen[key.Destructor] || len(seen) >= maxKeys || !c.small(key.Destructor)) {
			continue
		}
		seen[key.Destructor] = true
		fn := c.reader.Function(key.Destructor.Addr, destructorBudget)
		effect := c.effect(c.At, fn)
		for _, ref := range fn.Refs {
			if ref.Access&keyAccess == 0 {
				continue
			}
			addr, ok := c.evaluate(victim, root, ref.Data).value()
			if word, read := c.word(addr); ok && (addr == key.Holder.Addr || read && int(uint32(word)) == index) {
				effect.Touches = append(effect.Touches,
					trace.Touch{Data: key.Holder, Access: access(ref.Access & keyAccess)})
			}
		}
		if len(effect.Touches) > 0 {
			c.emit(effect)
		}
	}
}

// small reports a module whose tables are read in no time, as they must be at a normal exit.
func (c *collector) small(l *trace.Location) bool {
	return l.Module != nil && l.Module.End-l.Module.Start < 4<<20
}

// keyValues emits the threads that still owe a call to a key destructor that has been unloaded.
func (c *collector) keyValues() {
	if c.Live == nil {
		return
	}
	reads, found := 100_000, 100
	for _, index := range slices.Sorted(maps.Keys(c.Keys)) {
		d := c.Keys[index].Destructor
		if d == nil || d.Module == nil {
			continue
		}
		if im := c.Space.Loaded(d.Addr); im != nil && im.Module == d.Module {
			continue
		}
		for _, t := range c.Threads {
			reads--
			if reads < 0 || found == 0 {
				return
			}
			if c.Live.KeyValue(t.TP, index) != 0 {
				found--
				c.emit(&trace.KeyValue{At: t.Event.At, Key: index})
			}
		}
	}
}
