package probe

import "github.com/ortrace/ortrace/symbolize"

// Set is what there is to probe in one binary. Callers must not change it.
type Set struct {
	Probes []*Probe
	// Missing has a sentence for each thing that this binary should have had but that was not found.
	Missing []string
	// Note says which libc this is and how its call sites were found.
	Note string
	// Direct lists those of KeyCall, TLSCall, HandlerCall and FiniCall whose call sites were
	// not found. The registered functions have to be probed themselves: see Function.
	Direct []Kind
	// System marks libc, the loader, and the C++ and sanitizer runtimes.
	System bool
	// Libc marks the binary that holds the thread library, which may be a static program.
	Libc bool
	// Names names functions that the binary's symbols may not, by their address in the file.
	Names map[uint64]string
}

// Find returns the probes of any binary.
func Find(b *symbolize.Binary) *Set { return &Set{} }

// Function returns probes on the entry and the exits of one registered destructor.
func Function(b *symbolize.Binary, addr uint64, call Kind) []*Probe { return nil }

// Sanitizer reports whether an executable was built with ASan, TSan, LSan or MSan.
func Sanitizer(b *symbolize.Binary) bool { return false }
