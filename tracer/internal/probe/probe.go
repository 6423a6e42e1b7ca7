// Package probe knows what to hook and where it is in a given binary: in libc,
// the loader, the C++ runtime, ONNX Runtime and USDT notes. It is internal to
// ortrace and may change in any release.
//
// A probe is an address and a bounded list of things to fetch there. A back end
// carries out the fetches without knowing what they mean.
package probe

import "github.com/ortrace/ortrace/symbolize/arch"

// The bounds that every back end can rely on.
const (
	MaxValues = 6
	MaxLoads  = 4
	MaxSlots  = 6
	MaxText   = 256
)

// Values are the results of a probe's fetches. A fetch that faults gives 0.
type Values [MaxValues]uint64

// Base is where a fetch starts.
type Base uint8

// The bases.
const (
	// Zero starts at 0, so that the fetch is a constant or an absolute address.
	Zero Base = iota
	// Register starts at the value of Fetch.Reg.
	Register
	// ThreadPointer starts at the thread pointer.
	ThreadPointer
	// Bias starts at the load bias of the probe's module, so that an offset is an address in the file.
	Bias
	// Saved starts at the thread's slot Fetch.Slot.
	Saved
)

// Fetch computes one value, in the word size of the traced program:
//
//	v := base + register(Index)*Scale
//	for _, offset := range Loads { v = word at v+offset }
//	return v + Add
type Fetch struct {
	Base  Base
	Reg   arch.Reg
	Slot  Slot
	Index arch.Reg
	Scale uint8
	Loads []int64
	Add   int64
}

// Slot numbers, from 1 to MaxSlots, a word that a back end keeps for each thread
// so that one probe can pass a value to a later one. A new thread's slots are 0.
type Slot uint8

// TeardownSlot is not 0 while the thread tears down. The back end keeps it, by Kind.Teardown.
const TeardownSlot Slot = 1

// Method is how a back end stops at a probe, which decides what a probe costs.
type Method uint8

// The methods.
const (
	AnyMethod Method = iota
	// Uprobe is quick, but takes four times as long at an instruction that the kernel does not emulate.
	Uprobe
	// Breakpoint is slow at any instruction.
	Breakpoint
)

// Probe is one place to stop at. It fires before the instruction there runs.
type Probe struct {
	Kind Kind
	// Addr is the instruction's address in the file. Probes that share one fire in the order given.
	Addr  uint64
	Fetch []Fetch
	// Text, if set, is the address of a string to fetch, of up to MaxText bytes.
	Text *Fetch
	// Stack asks for the registers and the stack.
	Stack bool
	// Hold asks that the thread be held, so that the hit has the process's memory. A back end may be unable to.
	Hold bool
	// Guard, if set, silences the probe while that slot is 0.
	Guard Slot
	// Save, if set, is the slot that receives Saving after the other fetches.
	Save   Slot
	Saving Fetch

	// Only, if set, is the one method that the probe is for. The other has probes of its own for the same events.
	Only Method

	// Decode, if set, turns the fetched values into those that Kind documents.
	// The recorder calls it; back ends do not.
	Decode func(v *Values, bias uint64)
	// Object is set for the kinds that concern runtime objects.
	Object *Object
	// Entry is, for Enter and Leave, the address in the file of the watched function.
	Entry uint64
}

// Object says which runtime object a probe is about.
type Object struct {
	Runtime, Type, API string
	// Marked reports that the runtime marks destruction and its threads itself. Otherwise the
	// last release destroys an object, and it owns the threads that its creation started.
	Marked bool
}
