package disasm

// Base is what a [Value] is relative to.
type Base uint8

// The bases.
const (
	junk          Base = iota // what a register holds before the function has put anything in it
	Unknown                   // computed in a way that was not followed
	Constant                  // a number or a run-time address
	ThreadPointer             // the thread pointer, beside which the static TLS blocks lie
	ThreadLocal               // the start of the TLS block of the module ID
	Argument                  // the function's argument ID, counted from 0
	Stack                     // the stack pointer on entry or, with an ID, after the stack was moved by an unknown amount
)

// Value says where a word came from:
//
//	v := base + Offset
//	for i := range Loads { v = word at v, plus Then[i] }
//
// The address base + Offset is the value's root. It is what ties a pointer to the variable that it was read from.
type Value struct {
	Offset int64
	Then   [3]int32
	ID     uint32
	Base   Base
	Loads  uint8
	// Vague marks a value that is only derived from the above, as by indexing or by further loads.
	Vague bool
}

var unknown = Value{Base: Unknown}

// Number returns the value of a constant.
func Number(n uint64) Value { return Value{Base: Constant, Offset: int64(n)} }

// Known reports whether anything is known about v.
func (v Value) Known() bool { return v.Base > Unknown }

// Exact returns the number that v is, if it is one.
func (v Value) Exact() (uint64, bool) { return uint64(v.Offset), v.is(Constant) }

// Root returns the address that v was first loaded from, or v itself if it was not loaded.
func (v Value) Root() Value { return Value{Base: v.Base, ID: v.ID, Offset: v.Offset} }

// Source returns the address that v was last loaded from.
func (v Value) Source() (Value, bool) {
	if v.Loads == 0 {
		return unknown, false
	}
	v.Loads--
	v.Then[v.Loads], v.Vague = 0, false
	return v, true
}

// is reports whether v is exactly a base plus an offset.
func (v Value) is(base Base) bool { return v.Base == base && v.Loads == 0 && !v.Vague }

func (v Value) plus(n int64) Value {
	switch {
	case !v.Known():
		return unknown
	case v.Vague:
	case v.Loads == 0:
		v.Offset += n
	default:
		v.Then[v.Loads-1] += int32(n)
	}
	return v
}

func (v Value) vague() Value {
	if !v.Known() {
		return unknown
	}
	v.Vague = true
	return v
}

// deref returns the word at v.
func (v Value) deref() Value {
	switch {
	case !v.Known():
		return unknown
	case int(v.Loads) == len(v.Then):
		v.Vague = true
	case !v.Vague || v.Loads == 0:
		v.Loads++
	}
	return v
}

// MaxArguments is the number of arguments that are followed. Those from
// firstPrivate on are the registers of arch.Arch.PrivateArgs, where there are any.
const MaxArguments, firstPrivate = 9, 6

// Arguments are the values passed in a call.
type Arguments [MaxArguments]Value

// Access is a set of things that code does with data.
type Access uint16

// The kinds of access.
const (
	Read Access = 1 << iota
	Write
	Clear   // writes zero
	Free    // frees, closes or destroys
	Test    // compares with a constant
	GetKey  // passes the word as a key to pthread_getspecific
	SetKey  // passes it to pthread_setspecific
	Address // takes the address, stores it, or passes it to code that was not read
	Compute // does arithmetic on an argument, which may be a number and no address
	// getKeyBy and setKeyBy stand for GetKey and SetKey while the key is an argument,
	// and only the caller can tell where it was read from.
	getKeyBy
	setKeyBy
)

// Ref is an access to data.
type Ref struct {
	// PC is the function's own instruction: the access, or the call that leads to it.
	PC uint64
	// Data is the address accessed.
	Data   Value
	Access Access
	// Depth is the number of calls between the function and the access.
	Depth uint8
}
