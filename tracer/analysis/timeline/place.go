package timeline

import (
	"fmt"

	"github.com/ortrace/ortrace/tracer/trace"
)

// Place is a position in a file, which names code across the unloading and reloading of its library.
type Place struct {
	path, buildID  string
	file, function string
	offset         uint64
}

// PlaceOf returns the place of a location, which may be nil. Code that is in no file has only its address.
func PlaceOf(l *trace.Location) Place {
	switch {
	case l == nil:
		return Place{}
	case l.Interpreted:
		return Place{function: fmt.Sprint(l.Frames)}
	case l.Module == nil:
		return Place{offset: l.Addr}
	}
	return Place{path: l.Module.Path, buildID: l.Module.BuildID, offset: l.Addr - l.Module.Bias}
}

// PlaceInAnyBuild is like PlaceOf, but also outlasts a rebuild of the file that leaves the function as it was.
func PlaceInAnyBuild(l *trace.Location) Place {
	p := PlaceOf(l)
	p.buildID = ""
	if l != nil && l.Module != nil && l.Entry != 0 && len(l.Frames) > 0 {
		if outer := l.Frames[len(l.Frames)-1]; outer.Function != "" {
			p.file, p.function, p.offset = outer.File, outer.Function, l.Addr-l.Entry
		}
	}
	return p
}
