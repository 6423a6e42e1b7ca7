package debuginfo

import (
	"debug/dwarf"
	"slices"
	"strings"
)

// Frame is a place in the source.
type Frame struct {
	// Function is a mangled name where there is one, and otherwise a qualified name.
	Function, File string
	Line           int
}

// inline is one inlined call within a function.
type inline struct {
	offset uint64
	depth  int
	code   extents
}

// Frames returns the frames at addr, innermost first. A nil Info has none.
func (d *Info) Frames(addr uint64) []Frame {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	offset, ok := d.declared().find(addr)
	if !ok {
		offset, ok = d.derived().find(addr)
	}
	if !ok || d.unit(offset) == nil {
		return nil
	}
	u := d.unit(offset)
	lines := u.lineTable()
	file, line := lines.find(addr)
	var frames []Frame
	for _, e := range slices.Backward(u.callsAt(addr)) {
		frames = append(frames, Frame{e.functionName(), file, line})
		file, line = "", int(e.attrs[attrCallLine].number)
		if v := e.attrs[attrCallFile]; v.form != 0 {
			file = lines.path(v.number)
		}
	}
	if frames == nil && file != "" {
		return []Frame{{File: file, Line: line}}
	}
	return frames
}

// callsAt returns the function at addr and then the calls inlined there, outermost first.
func (u *unit) callsAt(addr uint64) []*entry {
	u.index()
	offset, ok := u.functions.find(addr)
	function := u.entryAt(offset)
	if !ok || function == nil {
		return nil
	}
	calls, depth := []*entry{function}, -1
	for _, call := range u.inlinesOf(function) {
		if call.depth <= depth {
			break
		}
		if slices.ContainsFunc(call.code, func(x extent) bool { return x.start <= addr && addr < x.end }) {
			if e := u.entryAt(call.offset); e != nil {
				calls, depth = append(calls, e), call.depth
			}
		}
	}
	return calls
}

func (u *unit) inlinesOf(function *entry) []inline {
	calls, known := u.inlines[function.offset]
	if known {
		return calls
	}
	var e entry
	function.walk(func(a *abbreviation, offset uint64, depth int) {
		if a.tag == dwarf.TagInlinedSubroutine {
			c, call := u.cursor(offset), inline{offset: offset, depth: depth}
			u.read(&c, &e)
			u.addRanges(&call.code, &e, 0)
			calls = append(calls, call)
		}
	})
	if u.inlines == nil {
		u.inlines = map[uint64][]inline{}
	}
	u.inlines[function.offset] = calls
	return calls
}

func (e *entry) functionName() string {
	// In C a linkage name is only an assembler alias, such as glibc's __GI_exit.
	if name := e.text(attrLinkageName); strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R") {
		return name
	}
	return e.qualifiedName()
}

// qualifiedName returns the name of e with those of its scopes, or nothing if it has no name.
func (e *entry) qualifiedName() string {
	name := e.text(attrName)
	for n := 0; name != "" && n < maxReferences; n++ {
		// A definition outside its class or namespace points to the declaration inside.
		if origin := e.unit.follow(e.attrs[attrOrigin]); origin != nil {
			e = origin
			continue
		}
		e = e.scope()
		if e == nil {
			break
		}
		switch outer := e.text(attrName); {
		case outer != "":
			name = outer + "::" + name
		case e.tag == dwarf.TagNamespace:
			name = "(anonymous namespace)::" + name
		case strings.HasPrefix(name, "operator()"):
			name = "{lambda}::" + name
		}
	}
	return name
}
