package trace

import (
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"sync"
)

// docs/trace-format.md describes the file. The struct definitions of this package
// are its schema, so the format's promises bind them too: a number is never given
// to another type, and a struct gains fields only at its end and never loses one.

// eventTypes gives each event its record number.
var eventTypes = [...]func([]Event){
	16: allocate[Begin],
	17: allocate[End],
	18: allocate[Note],
	19: allocate[Gap],
	20: allocate[ProcessStart],
	21: allocate[Exec],
	22: allocate[ProcessExit],
	23: allocate[Exit],
	24: allocate[Load],
	25: allocate[Unload],
	26: allocate[Dlclose],
	27: allocate[DlcloseReturn],
	28: allocate[ThreadCreate],
	29: allocate[ThreadCreateFailed],
	30: allocate[ThreadName],
	31: allocate[ThreadQuit],
	32: allocate[ThreadExit],
	33: allocate[Join],
	34: allocate[Detach],
	35: allocate[Cancel],
	36: allocate[StateChange],
	37: allocate[StateTotals],
	38: allocate[KeyCreate],
	39: allocate[KeyDelete],
	40: allocate[Register],
	41: allocate[Call],
	42: allocate[Return],
	43: allocate[Throw],
	44: allocate[Capture],
	45: allocate[ThreadCapture],
	46: allocate[Object],
	47: allocate[Use],
	48: allocate[Effect],
	49: allocate[Holder],
	50: allocate[KeyValue],
	51: allocate[Binding],
	52: allocate[Imbalance],
	53: allocate[TailCall],
	54: allocate[Poll],
	55: allocate[Release],
	56: allocate[Dangling],
	57: allocate[Signal],
	58: allocate[Shutdown],
	59: allocate[ShutdownReturn],
	60: allocate[Startup],
	61: allocate[Frequent],
	62: allocate[Stale],
	63: allocate[Wakeup],
	64: allocate[Source],
	65: allocate[Cue],
	66: allocate[Member],
	67: allocate[DeathTest],
	68: allocate[Rerun],
	69: allocate[Origin],
	70: allocate[Harm],
	71: allocate[SanitizerReport],
	72: allocate[Result],
	73: allocate[InterpreterThread],
	74: allocate[InterpreterState],
	75: allocate[Cleanup],
	76: allocate[InterpreterClose],
	77: allocate[Sample],
	78: allocate[DeadLocal],
}

// allocate fills a slice with new events of one type, in one allocation.
func allocate[T any, P interface {
	*T
	Event
}](events []Event) {
	values := make([]T, len(events))
	for i := range events {
		events[i] = P(&values[i])
	}
}

// Record numbers below firstEvent have no time. They fill the tables that events refer to.
const (
	recordReset = iota
	recordString
	recordModule
	recordLocation
	recordStack
	recordVariable
	tableCount

	firstEvent = 16
)

var sharedTypes = [tableCount]reflect.Type{
	recordModule:   reflect.TypeFor[Module](),
	recordLocation: reflect.TypeFor[Location](),
	recordStack:    reflect.TypeFor[Stack](),
	recordVariable: reflect.TypeFor[Variable](),
}

const (
	magic         = "\x89ortrace"
	formatVersion = 1
	// A block starts with the size of its payload and a checksum, of four bytes each.
	blockHeader = 8
)

// A block has three columns. Times are most of a trace and compress best apart from
// the rest, and their low bytes, which are noise, apart from their high bytes.
const (
	columnRecords = iota
	columnTimeLow
	columnTimeHigh
	columnCount
)

// The limits of the format. A reader refuses a file beyond them, and a writer never makes one.
const (
	// maxBlock bounds a block, both as stored and unpacked.
	maxBlock = 4 << 20
	// maxRatio bounds the unpacked size of a block against its stored size.
	maxRatio  = 32
	maxString = 16 << 10
	// maxList bounds every slice, and so the depth of a stack.
	maxList = 4096
	// maxTables bounds the cost of the definitions between two resets.
	maxTables = 64 << 20
)

// tableCost estimates the memory that a reader needs for a definition.
func tableCost(number, size int) int {
	if number == recordString {
		return 64 + size
	}
	return 64 + 16*size
}

// checksum covers a block's size as well as its payload, so that zeroed bytes are no valid block.
func checksum(size, payload []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(size), crc32.IEEETable, payload)
}

// The errors of [NewReader].
var (
	ErrEmpty        = errors.New("the file is empty")
	ErrNotTrace     = errors.New("not an ortrace trace")
	ErrNewerVersion = errors.New("the trace needs a newer ortrace")
)

// DamageError reports a trace that is cut, corrupt or beyond the format's
// limits. The events before it are sound.
type DamageError struct {
	// Offset is the position in the file of the block that cannot be read.
	Offset int64
	// Err is the cause. It is [io.ErrUnexpectedEOF] for a file that just stops.
	Err error
}

func (e *DamageError) Error() string {
	if errors.Is(e.Err, errCut) {
		return fmt.Sprintf("the trace is cut short at byte %d", e.Offset)
	}
	return fmt.Sprintf("the trace is damaged at byte %d: %v", e.Offset, e.Err)
}

func (e *DamageError) Unwrap() error { return e.Err }

// encoding is how a field is stored.
type encoding uint8

const (
	asBool encoding = iota
	asByte
	asInteger
	asString
	asReference
	asList
	asStruct
)

// field says how to code one value in memory.
type field struct {
	encoding encoding
	offset   uintptr
	typ      reflect.Type
	size     uintptr
	signed   bool
	// slot is where an integer's previous value is kept. It is 0 in definitions, which hold no deltas.
	slot int
	// table is the record number of what a reference points to.
	table int
	// fields are those of a struct or an array, or the one element of a list.
	fields []field
}

// schema is what the struct definitions say about the records.
type schema struct {
	records [len(eventTypes)]field
	numbers map[reflect.Type]int
	slots   int
}

var loadSchema = sync.OnceValue(func() *schema {
	s := &schema{numbers: map[reflect.Type]int{}, slots: 1}
	for number, typ := range sharedTypes {
		if typ != nil {
			s.records[number] = s.compile(typ, 0, false)
		}
	}
	for number, allocate := range eventTypes {
		if allocate != nil {
			var event [1]Event
			allocate(event[:])
			typ := reflect.TypeOf(event[0])
			record := s.compile(typ.Elem(), 0, true)
			record.fields = record.fields[1:] // At comes first, and has a coding of its own.
			s.records[number], s.numbers[typ] = record, number
		}
	}
	return s
})

func (s *schema) compile(typ reflect.Type, offset uintptr, deltas bool) field {
	f := field{offset: offset, typ: typ, size: typ.Size()}
	switch kind := typ.Kind(); kind {
	case reflect.Bool:
		f.encoding = asBool
	case reflect.Uint8:
		f.encoding = asByte
	case reflect.Int, reflect.Int32, reflect.Int64, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		f.encoding, f.signed = asInteger, kind <= reflect.Int64
		if deltas {
			f.slot = s.slots
			s.slots++
		}
	case reflect.String:
		f.encoding = asString
	case reflect.Slice:
		f.encoding, f.fields = asList, []field{s.compile(typ.Elem(), 0, deltas)}
	case reflect.Array:
		f.encoding = asStruct
		for i := range uintptr(typ.Len()) {
			f.fields = append(f.fields, s.compile(typ.Elem(), i*typ.Elem().Size(), deltas))
		}
	case reflect.Struct:
		f.encoding = asStruct
		for member := range typ.Fields() {
			f.fields = append(f.fields, s.compile(member.Type, member.Offset, deltas))
		}
	default:
		for number, shared := range sharedTypes {
			if kind == reflect.Pointer && typ.Elem() == shared {
				f.encoding, f.table = asReference, number
				return f
			}
		}
		panic("trace: the format has no encoding for " + typ.String())
	}
	return f
}

// history is what deltas are taken against. The writer and the reader keep it in step through the whole file.
type history struct {
	at       At
	previous []uint64
	// recent has the latest thread ids, the most recent first, and newest the last one that was not among them.
	recent [4]int
	newest int
}

// touch makes tid the most recent id, in place of the one at index i.
func (h *history) touch(i, tid int) {
	for ; i > 0; i-- {
		h.recent[i] = h.recent[i-1]
	}
	h.recent[0] = tid
}

func zigzag(n uint64) uint64   { return n<<1 ^ uint64(int64(n)>>63) }
func unzigzag(n uint64) uint64 { return n>>1 ^ -(n & 1) }
