// Package names gives the addresses of a trace their names, while it is recorded or afterwards.
// It is internal to ortrace.
package names

import (
	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Code names a location from the binary of its module. It leaves what the binary knows nothing about as it was.
func Code(binary *symbolize.Binary, l *trace.Location) {
	addr := l.Addr - l.Module.Bias
	if l.Returns {
		addr-- // A call may be the last instruction of its function.
	}
	if function, found := binary.Function(addr); found {
		l.Entry = function.Addr + l.Module.Bias
	}
	var frames []trace.Frame
	// The lines of system libraries would cost a tenth of a second on every run, and say little.
	if !l.Module.System {
		for _, f := range binary.Frames(addr) {
			frames = append(frames, trace.Frame(f))
		}
	} else if name := binary.Name(addr); name != "" {
		frames = []trace.Frame{{Function: name}}
	}
	if frames != nil {
		l.Frames = frames
	}
}

// Data names a variable from the binary of its module, and widens it from one address to the whole variable.
func Data(binary *symbolize.Binary, v *trace.Variable) {
	find, bias := binary.Variable, v.Module.Bias
	if v.TLS {
		find, bias = binary.TLSVariable, 0
	} else if v.Module.System {
		find = binary.VariableSymbol
	}
	if found, ok := find(v.Addr - bias); ok {
		v.Name, v.Type, v.File, v.Line = found.Name, found.Type, found.File, found.Line
		v.Addr, v.Size = found.Addr+bias, found.Size
	}
}
