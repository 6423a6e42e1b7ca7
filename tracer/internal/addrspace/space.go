// Package addrspace models the address space of one traced process, and turns its
// addresses into the interned locations, stacks and variables of a trace.
//
// Reading symbols can take long, and a held thread must not wait for that. So
// values are handed out with their addresses only, and their names are filled in
// by jobs that run later, before the values are written.
package addrspace

import (
	"iter"
	"slices"
	"sort"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Image is a module with its file. A forked child shares its parent's images.
type Image struct {
	Module *trace.Module
	// Binary is nil if the file could not be read. Probes is never nil.
	Binary *symbolize.Binary
	Probes *probe.Set
	// LinkMap is the loader's entry for the image, or 0. Dynamic is the run-time address of its dynamic section.
	LinkMap, Dynamic uint64
	// StaticTLS is the offset of the image's TLS block from every thread pointer, or 0 if it has no fixed place.
	StaticTLS int64

	unwinding unwind.Module
	locations map[site]*trace.Location
	variables map[slot]*trace.Variable
	// shown reports that the trace refers to code of the image's that a reader will see.
	shown bool
	// rustBodies has the functions of Rust threads, by the vtable of their closure.
	rustBodies map[uint64]*trace.Location
}

// Contains reports whether addr is in the image's mapping. The kernel leaves the space between
// the segments of a program or a loader free, and a library or a stack may be mapped there.
func (im *Image) Contains(addr uint64) bool {
	const page = 4096
	if addr < im.Module.Start || addr >= im.Module.End {
		return false
	}
	addr -= im.Module.Bias
	return im.Binary == nil || slices.ContainsFunc(im.Binary.Segments(), func(s symbolize.Segment) bool {
		return addr|(page-1) >= s.Addr && addr&^(page-1) < s.Addr+s.Size
	})
}

// Executable reports whether addr is in the image's code.
func (im *Image) Executable(addr uint64) bool {
	return im.Binary != nil && im.code(addr-im.Module.Bias, 1) != nil
}

func (im *Image) code(addr uint64, n int) []byte {
	for _, seg := range im.Binary.Segments() {
		if seg.Exec && addr-seg.Addr < seg.FileSize {
			return im.Binary.Bytes(addr, n)
		}
	}
	return nil
}

// Space is the address space of a process from one exec to the next.
type Space struct {
	Arch *arch.Arch
	// descriptor is probe.Layout.Descriptor, once libc has been loaded.
	descriptor int64

	later    func(job func())
	loaded   []*Image // by address
	unloaded []*Image // no two overlap
	// reclaimed are the ranges in which generated code has taken the place of an unloaded image.
	reclaimed [][2]uint64
	widest    uint64 // the greatest extent of any image
	nowhere   map[site]*trace.Location
	stacks    map[string]*trace.Stack
	key       []byte
}

// New returns an empty space. Naming jobs are handed to later.
func New(a *arch.Arch, later func(job func())) *Space {
	return &Space{Arch: a, later: later, nowhere: map[site]*trace.Location{}, stacks: map[string]*trace.Stack{}}
}

// Fork returns the space of a forked child.
func (s *Space) Fork() *Space {
	child := New(s.Arch, s.later)
	child.loaded, child.unloaded = slices.Clone(s.loaded), slices.Clone(s.unloaded)
	child.widest, child.descriptor = s.widest, s.descriptor
	return child
}

// Handle returns the pthread_t of the thread whose pointer is tp, or 0 if that is 0.
func (s *Space) Handle(tp uint64) uint64 {
	if tp == 0 {
		return 0
	}
	return tp + uint64(s.descriptor)
}

// Load maps an image.
func (s *Space) Load(im *Image) {
	if s.descriptor == 0 && im.Probes != nil {
		s.descriptor = im.Probes.Layout.Descriptor
	}
	im.locations, im.variables = map[site]*trace.Location{}, map[slot]*trace.Variable{}
	im.rustBodies = map[uint64]*trace.Location{}
	if im.Binary != nil {
		im.unwinding = unwind.Module{Table: im.Binary.Table(), Bias: im.Module.Bias, Code: im.code}
	}
	s.loaded = slices.Insert(s.loaded, s.after(im.Module.Start), im)
	s.widest = max(s.widest, im.Module.End-im.Module.Start)
	clear(s.stacks)
}

// Unload unmaps an image. Code addresses go on resolving to it until another image takes its place.
func (s *Space) Unload(im *Image) {
	s.loaded = slices.DeleteFunc(s.loaded, func(other *Image) bool { return other == im })
	s.unloaded = slices.DeleteFunc(s.unloaded, func(old *Image) bool {
		return old.Module.Start < im.Module.End && im.Module.Start < old.Module.End
	})
	s.unloaded = append(s.unloaded, im)
	s.reclaimed = nil
}

// HasUnloaded reports whether any address still resolves to an image that is gone.
func (s *Space) HasUnloaded() bool { return len(s.unloaded) > 0 }

// Reclaim gives the ranges, each a start and an end, that now hold code of no image. No
// unloaded image answers for them.
func (s *Space) Reclaim(ranges [][2]uint64) {
	s.reclaimed = ranges
	clear(s.stacks)
}

// Images returns the loaded images by address. The slice is valid until the next Load or Unload.
func (s *Space) Images() []*Image { return s.loaded }

// Known yields the images to which an address can resolve: those that are loaded, and some that were.
func (s *Space) Known() iter.Seq[*Image] { return slices.Values(slices.Concat(s.loaded, s.unloaded)) }

// Loaded returns the image that is mapped at addr, or nil.
func (s *Space) Loaded(addr uint64) *Image {
	for i := s.after(addr) - 1; i >= 0 && addr-s.loaded[i].Module.Start < s.widest; i-- {
		if s.loaded[i].Contains(addr) {
			return s.loaded[i]
		}
	}
	return nil
}

// Image returns the image that is mapped at addr, or else the last one that was, or nil.
func (s *Space) Image(addr uint64) *Image {
	if im := s.Loaded(addr); im != nil {
		return im
	}
	if slices.ContainsFunc(s.reclaimed, func(r [2]uint64) bool { return r[0] <= addr && addr < r[1] }) {
		return nil
	}
	for _, im := range s.unloaded {
		if im.Contains(addr) {
			return im
		}
	}
	return nil
}

// Find implements unwind.Space.
func (s *Space) Find(pc uint64) (unwind.Module, bool) {
	if im := s.Image(pc); im != nil && im.Binary != nil {
		return im.unwinding, true
	}
	return unwind.Module{}, false
}

func (s *Space) after(addr uint64) int {
	return sort.Search(len(s.loaded), func(i int) bool { return s.loaded[i].Module.Start > addr })
}
