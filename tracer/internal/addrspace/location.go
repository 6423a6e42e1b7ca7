package addrspace

import (
	"encoding/binary"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/names"
	"github.com/ortrace/ortrace/tracer/trace"
)

// maxInterned bounds the tables whose keys a long-running program can vary for ever.
const maxInterned = 1 << 14

// site is a code address and the way in which it was found.
type site struct {
	addr                     uint64
	returns, guessed, signal bool
}

// Function returns the location that a function pointer points to, or nil for a null pointer.
func (s *Space) Function(addr uint64) *trace.Location {
	if addr == 0 {
		return nil
	}
	return s.locate(site{addr: addr}, true)
}

// Destructor is Function for a destructor that libc calls. Every module has ELF destructors,
// which a report only counts.
func (s *Space) Destructor(kind trace.DestructorKind, addr uint64) *trace.Location {
	if addr == 0 {
		return nil
	}
	return s.locate(site{addr: addr}, kind != trace.ELFDestructor)
}

// Caller returns the location of the call that returns to addr.
func (s *Space) Caller(addr uint64) *trace.Location {
	return s.locate(site{addr: addr, returns: true}, true)
}

// Stack returns the stack with these frames.
func (s *Space) Stack(frames []unwind.Frame, complete bool) *trace.Stack {
	s.key = append(s.key[:0], flag(complete))
	for i := range frames {
		f := &frames[i]
		s.key = append(binary.LittleEndian.AppendUint64(s.key, f.PC), flag(f.Exact)|flag(f.Guessed)<<1)
	}
	if stack := s.stacks[string(s.key)]; stack != nil {
		return stack
	}
	stack := &trace.Stack{Locations: make([]*trace.Location, len(frames)), Complete: complete}
	for i, f := range frames {
		stack.Locations[i] = s.locate(site{f.PC, !f.Exact, f.Guessed, f.Signal}, true)
	}
	intern(s.stacks, string(s.key), stack)
	return stack
}

func (s *Space) locate(at site, shown bool) *trace.Location {
	// A call may be the last instruction of its function, so look just before a return address.
	addr := at.addr - uint64(flag(at.returns))
	im, known := s.Image(addr), s.nowhere
	if im != nil {
		known = im.locations
	}
	if loc := known[at]; loc != nil {
		return loc
	}
	loc := &trace.Location{Addr: at.addr, Guessed: at.guessed, Signal: at.signal, Returns: at.returns}
	intern(known, at, loc)
	if im != nil {
		loc.Module = im.Module
		if im.Binary != nil {
			binary := im.names(shown)
			s.later(func() { im.name(binary, loc) })
		}
	}
	return loc
}

// ShowSystem says that the frames of libc and the C++ runtime will be read from now on, as those of a crash are.
func (s *Space) ShowSystem() {
	for _, im := range s.loaded {
		im.shown = im.shown || im.Module.System
	}
}

// names returns the binary to take names from. A server is asked only about a module that has something to show,
// and at once, so that the downloads overlap while the naming jobs wait their turn.
func (im *Image) names(shown bool) *symbolize.Binary {
	im.shown = im.shown || shown && !im.Module.System
	if im.shown {
		return im.Binary.Online()
	}
	return im.Binary
}

func (im *Image) name(binary *symbolize.Binary, loc *trace.Location) {
	names.Code(binary, loc)
	if name := im.Probes.Names[loc.Entry-im.Module.Bias]; loc.Entry != 0 && name != "" && len(loc.Frames) == 0 {
		loc.Frames = []trace.Frame{{Function: name}}
	}
}

func intern[K comparable, V any](table map[K]V, key K, value V) {
	if len(table) >= maxInterned {
		clear(table)
	}
	table[key] = value
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
