// Package place names code in a way that outlasts the unloading of its library.
package place

import "github.com/ortrace/ortrace/tracer/trace"

// Place is a position in a file, which is the same each time that the file is loaded.
type Place struct {
	path, buildID string
	offset        uint64
}

// Of returns the place of a location, which may be nil. Code that is in no file has only its address.
func Of(l *trace.Location) Place {
	switch {
	case l == nil:
		return Place{}
	case l.Module == nil:
		return Place{offset: l.Addr}
	}
	return Place{l.Module.Path, l.Module.BuildID, l.Addr - l.Module.Bias}
}
