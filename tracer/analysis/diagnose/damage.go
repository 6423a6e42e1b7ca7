package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// damage is a range of memory that a destructor has harmed: its object, a variable that its code frees or
// clears, or the block that such a variable pointed to.
type damage struct {
	culprit     *timeline.Call
	start, size uint64
	// data is what was torn down, and harm how.
	data trace.Pointer
	harm harm
	// part reports that the culprit freed only something that the data leads to.
	part bool
	// sideEffect marks what the destructor of an object did to other data.
	sideEffect bool
}

// harm is what a destructor did to a range of memory.
type harm uint8

const (
	destroyed harm = iota
	freed
	cleared
	written
	// freedBlock is memory that the data pointed to.
	freedBlock
	// freedNeighbour is another field of a variable that was freed in part, as the end of a vector is.
	freedNeighbour
)

const (
	// blockSize is how far into a freed block of unknown size a pointer is taken to belong to it.
	blockSize = 256
	// firstPage holds no data. Below it, a word is a number.
	firstPage = 1 << 16
	// segvUnmapped is the si_code of a fault at an address with no mapping.
	segvUnmapped = 1
)

// damages returns what the suspects have harmed, the latest destructor's first.
func (p *process) damages() []damage {
	var all []damage
	// Many handlers can call one function. Its writes to globals are the same each time, so blame only the latest call.
	blamed := map[code]bool{}
	for _, c := range slices.Backward(p.suspects()) {
		effect, known := p.effect(c.Function)
		hasObject := c.Object.Addr >= firstPage && c.Kind != trace.KeyDestructor
		if hasObject {
			all = append(all, damage{culprit: c, start: c.Object.Addr, size: objectSize(c, effect.Reach), data: c.Object})
		}
		if mayFreeMember := !known || effect.Argument&trace.AccessFree != 0; hasObject && mayFreeMember {
			all = append(all, damage{culprit: c, start: c.Held[0], size: blockSize, data: c.Object, harm: freedBlock})
		}
		if blamed[codeOf(c.Function)] {
			continue
		}
		blamed[codeOf(c.Function)] = true
		for _, t := range effect.Touches {
			all = p.appendTouch(all, damage{culprit: c, data: t.Data, part: t.Part, sideEffect: hasObject}, t)
		}
	}
	return all
}

// appendTouch adds the ranges that one access of a destructor has harmed, as copies of d.
func (p *process) appendTouch(all []damage, d damage, t trace.Touch) []damage {
	add := func(start, size uint64, h harm) {
		d.start, d.size, d.harm = start, size, h
		all = append(all, d)
	}
	h := written
	switch {
	case t.Access&trace.AccessFree != 0:
		h = freed
		add(t.Value, blockSize, freedBlock)
	case t.Access&trace.AccessClear != 0:
		h = cleared
	case t.Access&trace.AccessWrite == 0:
		return all
	}
	size, v := uint64(8), t.Data.Variable
	if p.Arch == "i386" {
		size = 4
	}
	if v != nil && v.Size > 0 {
		size = min(size, v.Size)
	} else if h != freed {
		size = 1 // The next byte may be another variable's.
	}
	add(t.Data.Addr, size, h)
	if static := v != nil && !v.TLS; static && h == freed && p.mayBeNeighbour(t) {
		add(v.Addr, v.Size, freedNeighbour)
	}
	return all
}

// mayBeNeighbour reports whether freeing one field of a variable can explain a crash on another. Freeing
// leaves the other as it was, so that must point to free memory, unless a loop has cleared a whole array.
func (p *process) mayBeNeighbour(t trace.Touch) bool {
	nullFault := p.end.Signal == sigSEGV && p.end.Code == segvUnmapped && p.end.Fault.Addr < firstPage
	array := strings.HasSuffix(t.Data.Variable.Type, "]") || strings.HasPrefix(t.Data.Variable.Type, "std::array<")
	return !nullFault || array && t.Access&trace.AccessClear != 0 || p.usedFreeMemory()
}

// suspects returns, in order of time, the destructors whose damage still stood when the victim crashed.
func (p *process) suspects() []*timeline.Call {
	latest := map[uint64]*timeline.Registration{}
	for _, r := range slices.Concat(p.Handlers, p.victim.Thread.Registrations) {
		latest[r.Object.Addr] = r
	}
	var calls []*timeline.Call
	for _, t := range p.Threads {
		for _, c := range t.Calls {
			r := latest[c.Object.Addr]
			rebuilt := c.Object.Addr != 0 && r != nil && r.Time > c.Start
			if !rebuilt && p.reachesVictim(c) {
				calls = append(calls, c)
			}
		}
	}
	slices.SortStableFunc(calls, func(a, b *timeline.Call) int { return cmp.Compare(a.Start, b.Start) })
	return calls
}

// reachesVictim reports whether a destructor can have harmed what the victim uses.
func (p *process) reachesVictim(c *timeline.Call) bool {
	sameThread := c.Thread == p.victim.Thread
	switch {
	case sameThread && !c.Finished:
		return false
	case c.Object.Addr == 0 && p.unloaded(c.Function, p.victim.Time) != nil:
		return false // Its variables went with its library.
	case c.Kind == trace.TLSDestructor:
		return sameThread
	}
	return c.Kind == trace.ExitHandler || c.Kind == trace.ELFDestructor
}

// objectSize returns the extent of a destructor's object. Without a symbol, it is as much as the destructor uses.
func objectSize(c *timeline.Call, reach uint64) uint64 {
	if v := c.Object.Variable; v != nil && v.Size > 0 && (v.TLS || v.Addr == c.Object.Addr) {
		return v.Size
	}
	if m := moduleOf(c.Function); m != nil && m.System {
		return 32 // The C++ library's own destructor is not read. This is the size of its string.
	}
	return max(reach, 1)
}

// rustStd matches a symbol of Rust's standard library that could not be demangled.
var rustStd = regexp.MustCompile(`^_R\w*?_3std\d`)

// libraryOwns reports a variable of a language's own library, which copes with being used late.
func libraryOwns(v *trace.Variable) bool {
	if v == nil {
		return false
	}
	return v.Module != nil && v.Module.System || strings.HasPrefix(v.Name, "std::") || rustStd.MatchString(v.Name)
}
