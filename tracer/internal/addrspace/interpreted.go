package addrspace

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/trace"
)

// Interpreted interns the locations and the stacks that have an interpreter's frames.
type Interpreted struct {
	// Module holds the interpreter.
	Module *trace.Module

	locations map[string]*trace.Location
	stacks    map[string]*trace.Stack
}

// NewInterpreted returns empty tables for the interpreter in a module.
func NewInterpreted(m *trace.Module) *Interpreted {
	return &Interpreted{Module: m, locations: map[string]*trace.Location{}, stacks: map[string]*trace.Stack{}}
}

// Location returns the location of the native frame at addr, which may be 0, as it runs some interpreted ones.
func (in *Interpreted) Location(addr uint64, frames []trace.Frame) *trace.Location {
	key := fmt.Sprint(addr, frames)
	loc := in.locations[key]
	if loc == nil {
		loc = &trace.Location{Module: in.Module, Addr: addr, Frames: frames, Interpreted: true}
		intern(in.locations, key, loc)
	}
	return loc
}

// Merge returns a stack with interpreted frames: those that are run by the native ones, whose indexes
// stay the same, and after them those whose native frames were not reached. Cut says that some are missing.
func (in *Interpreted) Merge(native *trace.Stack, run map[int][]trace.Frame, beyond []trace.Frame, cut bool) *trace.Stack {
	if len(run) == 0 && len(beyond) == 0 && !cut {
		return native
	}
	merged := &trace.Stack{Locations: slices.Clone(native.Locations), Complete: native.Complete && !cut}
	for i, frames := range run {
		merged.Locations[i] = in.Location(native.Locations[i].Addr, frames)
	}
	if len(beyond) > 0 {
		merged.Locations = append(merged.Locations, in.Location(0, beyond))
	}
	key := []byte{flag(merged.Complete)}
	for _, l := range merged.Locations {
		key = fmt.Appendf(key, "%p", l)
	}
	if known := in.stacks[string(key)]; known != nil {
		return known
	}
	intern(in.stacks, string(key), merged)
	return merged
}
