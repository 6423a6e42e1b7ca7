package evidence

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/trace"
)

// constructor matches the Itanium ABI's name for one.
var constructor = regexp.MustCompile(`^_ZN.*C[12][EI]`)

// bindings emits the calls and registrations on the failing path that reached another module's
// definition, outermost first.
func (c *collector) bindings(t *Thread, path []*scope) {
	for _, call := range t.Running {
		if call.Function == nil {
			continue
		}
		if name, _ := c.Symbol(call.Function.Addr); name != "" {
			for _, registrant := range c.registrants(call) {
				if c.binding(t, registrant, name, call.Function.Addr, -1) {
					break
				}
			}
		}
	}
	for _, s := range slices.Backward(path) {
		call := s.site.Call
		if call == nil {
			continue
		}
		bound := c.entry(t, scope{caller: s})
		if call.Slot != 0 {
			c.binding(t, c.Space.Loaded(call.PC), call.Symbol, bound, s.index)
		} else if name, _ := c.Symbol(bound); strings.HasPrefix(name, "_Z") {
			// A vtable is bound like a call. A C function that is called through a pointer may have been picked with dlsym.
			c.binding(t, c.Space.Loaded(call.PC), name, bound, s.index)
		}
	}
	// The wrong constructor returns, and leaves an object that its user then trips over. Nobody replaces one on purpose.
	for _, s := range path[:min(len(path), 4)] {
		for _, call := range s.site.Earlier {
			if bound, ok := call.Target.Exact(); ok && call.Slot != 0 && constructor.MatchString(call.Symbol) {
				c.binding(t, c.Space.Loaded(call.PC), call.Symbol, bound, s.index)
			}
		}
	}
}

// registrants returns the modules that may have asked for a destructor.
func (c *collector) registrants(call *trace.Call) []*addrspace.Image {
	var images []*addrspace.Image
	add := func(m *trace.Module) {
		if m != nil {
			images = append(images, c.Space.Loaded(m.Start))
		}
	}
	caller := func(stack *trace.Stack) {
		if l := stack.Caller(); l != nil {
			add(l.Module)
		}
	}
	switch call.Kind {
	case trace.KeyDestructor:
		if key := c.Keys[call.Key]; key != nil {
			caller(key.Stack)
			if key.Holder.Variable != nil {
				add(key.Holder.Variable.Module)
			}
		}
	case trace.TLSDestructor:
		if call.Object.Variable != nil {
			add(call.Object.Variable.Module)
		}
	case trace.ExitHandler:
		for _, r := range slices.Backward(c.Registered) {
			if r.Function == call.Function && r.Object.Addr == call.Object.Addr && len(images) < 8 {
				add(r.Owner)
				if r.Owner == nil {
					caller(r.Stack)
				}
			}
		}
	case trace.ELFDestructor:
		for _, im := range c.Space.Images() {
			if im.Binary != nil && !im.Module.System && c.finalizesWith(im, call.Function.Addr) {
				images = append(images, im)
			}
		}
	}
	return images
}

// finalizesWith reports whether a module's .fini_array now holds a function.
func (c *collector) finalizesWith(im *addrspace.Image, function uint64) bool {
	addr, data, _ := im.Binary.Section(".fini_array")
	return slices.Contains(c.words(im.Module.Bias+addr, uint64(len(data))), function)
}

// binding emits a symbol that a module defines, if what it reached is different code in another module.
func (c *collector) binding(t *Thread, from *addrspace.Image, symbol string, bound uint64, frame int) bool {
	to := c.Space.Loaded(bound)
	readable := func(im *addrspace.Image) bool { return im != nil && im.Binary != nil }
	if !readable(from) || !readable(to) {
		return false
	}
	if from == to || from.Module.System {
		return false
	}
	own, defined := from.Binary.Exported(symbol)
	if _, exported := to.Binary.Exported(symbol); !defined || !exported || own.Kind != symbolize.Func {
		return false
	}
	// A weak C function is a default that is there to be replaced. In C++ every inline function is weak.
	if own.Weak && !strings.HasPrefix(symbol, "_Z") {
		return false
	}
	if mine := from.Module.Bias + own.Addr; c.reader.Same(mine, bound) || c.sameSource(mine, bound) {
		return false
	}
	c.emit(&trace.Binding{
		At: t.Event.At, Symbol: symbolize.Demangle(symbol), Frame: frame,
		Own: c.Space.Function(from.Module.Bias + own.Addr), Bound: c.Space.Function(bound),
	})
	return true
}

// sameSource reports one definition that was compiled with two sets of flags. A macro may
// have given its type two layouts, so the two must also use the same fields.
func (c *collector) sameSource(a, b uint64) bool {
	position := func(addr uint64) symbolize.Frame {
		im, at := c.file(addr)
		if frames := im.Binary.Frames(at); len(frames) > 0 {
			return frames[len(frames)-1]
		}
		return symbolize.Frame{}
	}
	fields := func(addr uint64) map[disasm.Value]bool {
		used := map[disasm.Value]bool{}
		for _, ref := range c.reader.Function(addr, destructorBudget).Refs {
			if ref.Data.Base == disasm.Argument && ref.Access&(disasm.Read|disasm.Write) != 0 {
				used[ref.Data.Root()] = true
			}
		}
		return used
	}
	x, y := position(a), position(b)
	return x.File != "" && filepath.Base(x.File) == filepath.Base(y.File) && x.Line == y.Line && maps.Equal(fields(a), fields(b))
}
