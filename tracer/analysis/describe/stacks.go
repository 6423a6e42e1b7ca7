package describe

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// SignalFrame stands for the frame that the kernel makes for a signal, between a handler and the
// code that it interrupted.
const SignalFrame = "<signal handler called>"

// Frames returns the lines of a stack that a location makes, innermost first: at least one, and each with a name.
func Frames(l *trace.Location) []trace.Frame {
	switch {
	case l == nil || len(l.Frames) == 0 && !l.Signal:
		return []trace.Frame{{Function: l.Name()}}
	case l.Signal:
		return []trace.Frame{{Function: SignalFrame}}
	}
	frames := slices.Clone(l.Frames)
	for i := range frames {
		if frames[i].Function == "" {
			frames[i].Function = (&trace.Location{Module: l.Module, Addr: l.Addr}).Name()
		}
	}
	return frames
}

// Source formats a position as "file.c:14", or returns "" if there is none.
func Source(file string, line int) string {
	switch {
	case file == "":
		return ""
	case line <= 0:
		return path.Base(file)
	}
	return path.Base(file) + ":" + strconv.Itoa(line)
}

// Caller returns the innermost frame of a stack that the program's author wrote: one outside
// the system's modules and, if there is such a frame, not from the C++ or Rust standard library.
// The location is nil if there is none.
func Caller(s *trace.Stack) (*trace.Location, trace.Frame) {
	first := s.Caller()
	if first == nil {
		return nil, trace.Frame{}
	}
	for _, l := range s.Locations {
		if l == nil || l.Background() {
			continue
		}
		if len(l.Frames) == 0 {
			return l, trace.Frame{Function: l.Name()}
		}
		for _, f := range l.Frames {
			if f.Function != "" && !Standard(f.Function, f.File) {
				return l, f
			}
		}
	}
	return first, trace.Frame{Function: first.Name()}
}

// Standard reports whether a function is from the C++, Rust or Python standard library, or the C runtime's start files.
func Standard(function, file string) bool {
	function = strings.TrimPrefix(function, "<")
	for _, prefix := range []string{"std::", "__gnu_cxx::", "__gthread_", "core::", "alloc::"} {
		if strings.HasPrefix(function, prefix) {
			return true
		}
	}
	if timeline.InPythonLibrary(file) {
		return true
	}
	return function == "_start" || function == "atexit" || strings.HasPrefix(file, "/rustc/") || strings.Contains(file, "/include/c++/")
}

// Site names the [Caller] of a stack, as in "unload_cache (main.c:31)", or returns "".
func Site(s *trace.Stack) string {
	l, f := Caller(s)
	switch {
	case l == nil:
		return ""
	case f.File != "":
		return Short(f.Function) + " (" + Source(f.File, f.Line) + ")"
	case len(l.Frames) > 0 && l.Module != nil && !l.Module.Main:
		return Short(f.Function) + " (" + l.Module.Name() + ")"
	}
	return Short(f.Function)
}
