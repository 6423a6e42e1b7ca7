package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

const (
	maxUses = 1000
	// maxAccessorDepth is how many calls away a reference may be, and still be taken for the frame's own.
	maxAccessorDepth = 3
	// near is how far from a known address another may be and still be in the same object.
	near = 4096
)

// uses gathers the addresses that a thread refers to, each by its closest route.
type uses struct {
	list  []*trace.Use
	index map[uint64]*trace.Use
}

func (u *uses) add(addr uint64, frame int, route trace.Route) {
	if old := u.index[addr]; old != nil {
		if route < old.Route {
			old.Frame, old.Route = frame, route
		}
	} else if addr >= near && len(u.list) < maxUses {
		use := &trace.Use{Frame: frame, Data: trace.Pointer{Addr: addr}, Route: route}
		u.list, u.index[addr] = append(u.list, use), use
	}
}

// crash emits the data that a crashed thread was using, and what the destructors that have run did to that data.
func (c *collector) crash(t *Thread, path []*scope) {
	u := &uses{index: map[uint64]*trace.Use{}}
	c.gather(t, path, u)
	failing := path
	// By the time an exception ends in abort, the frames that threw it may be gone.
	throw := t.Throw
	abortedAfterThrow := throw != nil && throw.Stack != nil && c.Capture.Signal == int(unix.SIGABRT)
	if abortedAfterThrow && (len(t.Running) == 0 || throw.Time >= t.Running[len(t.Running)-1].Time) {
		frames := make([]unwind.Frame, len(throw.Stack.Locations))
		for i, l := range throw.Stack.Locations {
			frames[i] = unwind.Frame{PC: l.Addr, Exact: i == 0}
		}
		thrown := c.path(t, frames, 0)
		for _, s := range thrown {
			s.index = 0
			if len(path) > 0 {
				s.index = path[0].index
			}
		}
		c.gather(t, thrown, u)
		failing = thrown
	}
	for _, call := range t.Running {
		u.add(call.Object.Addr, max(len(t.Frames)-1, 0), trace.RouteHeld)
	}
	if c.Capture.Code > 0 {
		u.add(c.Capture.Fault, t.Event.Interrupted, trace.RouteOperand)
	}
	if block := c.sourceOfBadPointer(t); block != 0 {
		u.add(block, t.Event.Interrupted, trace.RouteOperand)
	}
	heap := c.effects(t, u)
	for _, use := range u.list {
		use.At, use.Data = t.Event.At, c.pointer(t, use.Data.Addr)
		// Any other word may be the program's data, which a trace must not hold.
		if use.Data.Variable != nil && !c.constant(use.Data) || within(heap, use.Data.Addr) {
			if use.Data.Variable == nil {
				use.Floor = c.floor(heap, use.Data.Addr)
			}
			c.emit(use)
		}
	}
	c.releases(t, path, u)
	c.staleHandles(t, path, u)
	c.results(t, failing)
	// The block that free aborts on is free by then, whoever is at fault.
	if c.Capture.Signal != int(unix.SIGABRT) || len(path) == 0 || path[0].site.Final {
		c.dangling(t, path, u)
	}
}

// constant reports code, read-only data and the variables of libc, which no destructor of the program tears down.
func (c *collector) constant(p trace.Pointer) bool {
	if p.Variable.Module.System {
		return true
	}
	im, at := c.file(p.Addr)
	if im == nil {
		return false
	}
	// Vtables are written once, by the loader.
	if start, size := im.Binary.Relro(); at-start < size {
		return true
	}
	for _, segment := range im.Binary.Segments() {
		if segment.Write && at-segment.Addr < segment.Size {
			return false
		}
	}
	return true
}

// within reports whether addr is near one of the sorted addresses.
func within(sorted []uint64, addr uint64) bool {
	i, _ := slices.BinarySearch(sorted, max(addr, near)-near)
	return i < len(sorted) && sorted[i] < addr+near
}

// gather adds what the functions on a path refer to. Where the cause of the crash can be followed
// to its source, whatever else they refer to is left out: it could only draw the blame wrongly.
func (c *collector) gather(t *Thread, path []*scope, u *uses) {
	add := func(s *scope, v disasm.Value, route trace.Route) trail {
		tr := c.evaluate(t, s, v)
		for _, addr := range tr.steps {
			u.add(addr, s.index, route)
		}
		return tr
	}
	rooted, exact := c.cause(t, path, add)
	for _, s := range path {
		if s.site.Call != nil {
			for _, v := range s.site.Operands {
				if addr, ok := add(s, v, trace.RouteHeld).value(); ok && v.Loads == 0 {
					c.accessed(addr, func(local disasm.Value) { add(s, local, trace.RouteHeld) })
				}
			}
		}
		if exact {
			continue
		}
		for word := range c.held(t, s) {
			u.add(word, s.index, trace.RouteHeld)
		}
		if rooted {
			continue
		}
		for _, ref := range s.site.Before {
			if ref.Depth == 0 {
				add(s, ref.Data, trace.RouteCode)
			} else if ref.Depth <= maxAccessorDepth {
				add(s, ref.Data, trace.RouteCallee)
			}
		}
	}
}

// accessed reports the thread-local variable that a descriptor stands for. Rust's LocalKey is one: a constant
// that points to an accessor.
func (c *collector) accessed(descriptor uint64, report func(disasm.Value)) {
	accessor, ok := c.word(descriptor)
	if start, _, _ := c.Extent(accessor); !ok || !c.Mapped(descriptor) || start != accessor || !c.own(accessor) {
		return
	}
	for _, ref := range c.reader.Function(accessor, destructorBudget).Refs {
		if ref.Depth <= maxAccessorDepth && ref.Data.Loads == 0 && (ref.Data.Base == disasm.ThreadLocal || ref.Data.Base == disasm.ThreadPointer) {
			report(ref.Data)
		}
	}
}

// cause adds the operands of the instruction that failed, or of the check that chose to abort.
// It reports whether they could all be followed to a source, and whether without any guess.
func (c *collector) cause(t *Thread, path []*scope, add func(*scope, disasm.Value, trace.Route) trail) (rooted, exact bool) {
	if len(path) == 0 {
		return false, false
	}
	follow := func(s *scope, values []disasm.Value) (rooted, exact bool) {
		rooted, exact = true, true
		for _, v := range values {
			tr := add(s, v, trace.RouteOperand)
			known := tr.rooted && !tr.borrowed
			rooted, exact = rooted && known, exact && known && !v.Vague
		}
		return rooted, exact
	}
	s := path[0]
	if !s.site.Final {
		rooted, exact = follow(s, s.site.Operands)
		for _, other := range path[1:] {
			if other.frame == nil && s.frame == nil {
				follow(other, other.site.Operands)
			}
		}
		if s.site.Call != nil {
			return false, false // What went wrong in libc, such as a corrupt heap, may have an earlier cause.
		}
		// A compiler that sees a null pointer being used puts the constant in its place, behind the test.
		if len(s.site.Operands) == 1 && s.site.Operands[0].Base == disasm.Constant && s.site.Operands[0].Loads == 0 {
			r, e := follow(s, s.site.Guards)
			return rooted && r, exact && e
		}
		if len(s.site.Operands) == 0 || !c.explainsFault(t, s) {
			return false, false
		}
		return rooted, exact
	}
	// The check is in the outermost of the functions that never return, such as those of a panic.
	rooted, exact = true, true
	for _, s := range path {
		if !s.site.Final {
			break
		}
		if len(s.site.Guards) > 0 {
			rooted, exact = follow(s, s.site.Guards)
		}
		if s.caller != nil && s.caller.site.Call != nil && !s.caller.site.Final {
			if _, direct := s.caller.site.Call.Target.Exact(); !direct && len(s.site.Guards) == 0 {
				return false, false
			}
		}
	}
	return rooted, exact
}

// explainsFault checks a faulting instruction's operands against the address that faulted. They
// can be wrong, since of several paths to an instruction the reader keeps the best known.
func (c *collector) explainsFault(t *Thread, s *scope) bool {
	if c.Capture.Signal != int(unix.SIGSEGV) || !givesAddress(c.Capture.Code) {
		return true
	}
	return slices.ContainsFunc(s.site.Operands, func(v disasm.Value) bool {
		addr, whole := c.evaluate(t, s, v).value()
		return !whole || c.Capture.Fault-addr < 64
	})
}
