package diagnose

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/internal/libcname"
	"github.com/ortrace/ortrace/tracer/trace"
)

// spot is a place in the program's own code.
type spot struct {
	location *trace.Location
	frame    trace.Frame
}

func (s spot) name() string {
	switch {
	case s.location == nil:
		return ""
	case s.frame.Function == "":
		return s.location.Name()
	}
	return short(s.frame.Function)
}

func (s spot) module() *trace.Module { return moduleOf(s.location) }

// startOf returns the spot at which a function starts.
func startOf(function *trace.Location) spot { return spot{function, source(function)} }

// firstNamed returns the first spot that has a name. In a stripped library that is an exported function.
func firstNamed(found []spot) spot {
	return find(found, func(s spot) bool { return s.frame.Function != "" })
}

// entryOf returns the outermost named function of a library in the first run of its frames, which may be zero.
func entryOf(m *trace.Module, found []spot) spot {
	var entry spot
	for _, s := range found {
		if s.module() != m && entry.location != nil {
			break
		}
		if s.module() == m && s.frame.Function != "" && library(m) != "" {
			entry = s
		}
	}
	return entry
}

// outside returns the spots from the last that is in a library onwards. For the program's own module it returns all.
func outside(library *trace.Module, found []spot) []spot {
	i := slices.IndexFunc(found, func(s spot) bool { return s.module() == library })
	if first := firstOf(found).module(); i < 0 && first != nil && !first.Main && first.Needs(library.Name()) {
		return outside(first, found)
	}
	if i < 0 {
		return found
	}
	rest := slices.DeleteFunc(slices.Clone(found[i:]), func(s spot) bool {
		return s.module() == library && !s.location.Interpreted
	})
	if len(rest) == 0 && library.Main {
		return found
	}
	return rest
}

// system reports code of libc or the C++ runtime. In a static program it is known by its name,
// and its lack of a source.
func system(l *trace.Location) bool {
	f := source(l)
	return l.Module != nil && (l.Module.System || l.Module.Main && f.File == "" && libcname.Is(f.Function))
}

// foreground reports code that is neither the system's nor an interpreter's native code.
func foreground(l *trace.Location) bool {
	return l != nil && l.Module != nil && !system(l) && !l.Background()
}

func isPlumbing(f trace.Frame) bool {
	if timeline.InPythonLibrary(f.File) || strings.Contains(f.File, "/include/python3") {
		return true
	}
	// Code that the compiler merged from several places has line 0, and the file of whatever came before it.
	inHeader := f.Line != 0 && strings.Contains(f.File, "/include/c++/")
	return plumbing.MatchString(f.Function) || strings.HasPrefix(f.File, "/rustc/") || inHeader
}

// spots returns the frames that are the program's own, innermost first, without libc and the languages' libraries.
func spots(locations []*trace.Location) []spot {
	var found []spot
	for i, l := range locations {
		if l == nil || l.Module == nil || system(l) || isInterpreterDetail(l, locations[i+1:]) {
			continue
		}
		if len(l.Frames) == 0 {
			found = append(found, spot{location: l})
		}
		for _, f := range l.Frames {
			if !isPlumbing(f) {
				found = append(found, spot{l, f})
			}
		}
	}
	return found
}

// allFrames returns every frame of a stack, a library's too, innermost first.
func allFrames(s *trace.Stack) (all []spot) {
	for _, l := range inner(s) {
		for _, f := range l.Frames {
			all = append(all, spot{l, f})
		}
	}
	return all
}

// innermost returns the first of the program's own frames, which may be zero.
func innermost(s *trace.Stack) spot {
	all := locations(s)
	for i := range all {
		if found := spots(all[i : i+1]); len(found) > 0 {
			return found[0]
		}
	}
	l := find(all, foreground)
	if l == nil || startsProgram(s) {
		return spot{}
	}
	return startOf(l)
}

// innermostOf is [innermost] for a part of a stack.
func innermostOf(all ...*trace.Location) spot { return innermost(&trace.Stack{Locations: all}) }

// startsProgram reports a stack that has only libc between its top and the program's entry point.
func startsProgram(s *trace.Stack) bool {
	all := locations(s)
	foreign := func(l *trace.Location) bool { return !system(l) }
	return len(all) > 2 && all[len(all)-1].Symbol() != "main" && !slices.ContainsFunc(all[:len(all)-1], foreign)
}

// teardownCalls are where a thread leaves its work for teardown.
var teardownCalls = oneOf(
	"exit", "quick_exit", "__run_exit_handlers", "__cxa_finalize",
	"__call_tls_dtors", "__nptl_deallocate_tsd", "dlclose", "_dl_fini",
)

// inner returns the locations of a stack inside the innermost call that began a teardown.
func inner(s *trace.Stack) []*trace.Location {
	all := locations(s)
	if end := slices.IndexFunc(all, func(l *trace.Location) bool { return teardownCalls(l.Symbol()) }); end > 0 {
		return all[:end]
	}
	return all
}

// actor returns the function that did something, and whether that is sure. One that
// ended in a tail call is on no stack, but it may be known as the running destructor.
func (p *process) actor(a timeline.Act) (who spot, sure bool) {
	tail := p.tailCalls[moment{a.Thread, a.Time}]
	if tail != nil && tail.Function != nil {
		return innermostOf(tail.Function), true
	}
	if a.Call != nil && a.Call.Function != nil {
		// The frames from the last of libc's own onwards are those that called the destructor.
		all := locations(a.Stack)
		if len(all) < 2 || system(all[1]) && len(spots(inner(a.Stack))) == 0 {
			return startOf(a.Call.Function), true
		}
	}
	return innermost(a.Stack), tail == nil
}
