// Package place names code in a way that outlasts the unloading of its library.
package place

import "github.com/ortrace/ortrace/tracer/trace"

// Place is a position in a file, which is the same each time that the file is loaded.
type Place struct {
	path, buildID  string
	file, function string
	offset         uint64
}

// Of returns the place of a location, which may be nil. Code that is in no file has only its address.
func Of(l *trace.Location) Place {
	switch {
	case l == nil:
		return Place{}
	case l.Module == nil:
		return Place{offset: l.Addr}
	}
	return Place{path: l.Module.Path, buildID: l.Module.BuildID, offset: l.Addr - l.Module.Bias}
}

// InAnyBuild is like Of, but also outlasts a rebuild of the file that leaves the function as it was.
func InAnyBuild(l *trace.Location) Place {
	p := Of(l)
	p.buildID = ""
	if l != nil && l.Module != nil && l.Entry != 0 && len(l.Frames) > 0 {
		if outer := l.Frames[len(l.Frames)-1]; outer.Function != "" {
			p.file, p.function, p.offset = outer.File, outer.Function, l.Addr-l.Entry
		}
	}
	return p
}
