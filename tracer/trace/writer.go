package trace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unsafe"
	"weak"

	"github.com/klauspost/compress/zstd"
)

const (
	// fullBlock is the unpacked size at which a block is written.
	fullBlock = 512 << 10
	// smallColumn is the size below which compression gains nothing.
	smallColumn = 256
)

var errClosed = errors.New("the trace is closed")

// Writer writes a trace file. It is safe for concurrent use. Once writing has
// failed, every call returns that error, and what was flushed stays readable.
type Writer struct {
	mu     sync.Mutex
	out    io.Writer
	err    error
	schema *schema
	history

	started bool
	columns [columnCount][]byte
	// body is a stack: a definition is built on top of the record that first uses it.
	body, block, packed []byte
	zstd                *zstd.Encoder

	// A value is looked up by pointer and then by content, so equal copies are stored once.
	byPointer map[unsafe.Pointer]uint64
	byContent [tableCount]map[string]uint64
	cost      int
	// serials outlast a reset of the tables, without keeping a module alive.
	serials    map[weak.Pointer[Module]]uint64
	lastSerial uint64
}

// NewWriter returns a Writer that writes to out, one whole block at a time.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{out: out, schema: loadSchema(), serials: map[weak.Pointer[Module]]uint64{}}
	w.previous = make([]uint64, w.schema.slots)
	w.reset()
	return w
}

// Write adds an event. It does not keep the event, but the modules, locations,
// stacks and variables that it points to must not change afterwards. A string
// beyond 16 KiB and a slice beyond 4,096 elements are cut to that length, and a
// nil location in a stack becomes an empty one.
func (w *Writer) Write(event Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	number, ok := w.schema.numbers[reflect.TypeOf(event)]
	if !ok || reflect.ValueOf(event).IsNil() {
		return fmt.Errorf("cannot write %T: an event is a non-nil pointer to one of package trace's event types", event)
	}
	if w.cost+64*len(w.byPointer) > maxTables/2 {
		w.reset()
		w.emit(recordReset, nil)
	}
	p := reflect.ValueOf(event).UnsafePointer()
	at := *(*At)(p)
	w.body = binary.AppendUvarint(w.body[:0], zigzag(uint64(at.PID-w.at.PID)))
	if i := slices.Index(w.recent[:], at.TID); i >= 0 {
		w.body = append(w.body, byte(i))
		w.touch(i, at.TID)
	} else {
		w.body = binary.AppendUvarint(append(w.body, byte(len(w.recent))), zigzag(uint64(at.TID-w.newest)))
		w.touch(len(w.recent)-1, at.TID)
		w.newest = at.TID
	}
	w.encode(w.schema.records[number].fields, p)
	delta := zigzag(uint64(at.Time - w.at.Time))
	w.at = at
	w.columns[columnTimeLow] = append(w.columns[columnTimeLow], byte(delta))
	w.columns[columnTimeHigh] = binary.AppendUvarint(w.columns[columnTimeHigh], delta>>8)
	w.emit(number, w.body)
	return w.err
}

// Flush writes the events so far, so that they survive if the program is killed.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flush(false)
	return w.err
}

// Close flushes and marks the trace as whole. It does not close the underlying writer.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if errors.Is(w.err, errClosed) {
		return nil
	}
	w.flush(true)
	if w.err != nil {
		return w.err
	}
	w.err = errClosed
	return nil
}

// Reread is [NewReader] for what w has written. A module that the caller still holds is read back as that very
// module, so that another Writer can be given old events and new ones, and know their modules for the same.
func (w *Writer) Reread(in io.Reader) (*Reader, error) {
	r, err := NewReader(in)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for module, serial := range w.serials {
		r.modules[serial] = module
	}
	return r, nil
}

func (w *Writer) reset() {
	w.byPointer, w.cost = map[unsafe.Pointer]uint64{}, 0
	for i := range w.byContent {
		w.byContent[i] = map[string]uint64{}
	}
	maps.DeleteFunc(w.serials, func(m weak.Pointer[Module], _ uint64) bool { return m.Value() == nil })
}

func (w *Writer) encode(fields []field, base unsafe.Pointer) {
	for i := range fields {
		f := &fields[i]
		p := unsafe.Add(base, f.offset)
		switch f.encoding {
		case asBool, asByte:
			w.body = append(w.body, *(*byte)(p))
		case asInteger:
			value := f.load(p)
			w.body = binary.AppendUvarint(w.body, zigzag(value-w.previous[f.slot]))
			if f.slot != 0 {
				w.previous[f.slot] = value
			}
		case asString:
			id := w.internString(*(*string)(p))
			w.body = binary.AppendUvarint(w.body, id)
		case asReference:
			id := w.intern(f.table, *(*unsafe.Pointer)(p))
			w.body = binary.AppendUvarint(w.body, id)
		case asList:
			list := reflect.NewAt(f.typ, p).Elem()
			n := min(list.Len(), maxList)
			w.body = binary.AppendUvarint(w.body, uint64(n))
			for i := range n {
				entry := list.Index(i)
				if f.fields[0].encoding == asReference && entry.IsNil() {
					entry = reflect.New(entry.Type()).Elem()
					entry.Set(reflect.New(entry.Type().Elem()))
				}
				w.encode(f.fields, entry.Addr().UnsafePointer())
			}
		case asStruct:
			w.body = append(w.body, 0)
			start := len(w.body)
			w.encode(f.fields, p)
			if size := len(w.body) - start; size < 0x80 {
				w.body[start-1] = byte(size)
			} else {
				w.body = slices.Replace(w.body, start-1, start, binary.AppendUvarint(nil, uint64(size))...)
			}
		}
	}
}

func (f *field) load(p unsafe.Pointer) uint64 {
	switch {
	case f.size == 8:
		return *(*uint64)(p)
	case f.size == 2:
		return uint64(*(*uint16)(p))
	case f.signed:
		return uint64(*(*int32)(p))
	}
	return uint64(*(*uint32)(p))
}

func (w *Writer) internString(s string) uint64 {
	if s == "" {
		return 0
	}
	if len(s) > maxString {
		s = strings.ToValidUTF8(s[:maxString-len("...")], "") + "..."
	}
	if id, ok := w.byContent[recordString][s]; ok {
		return id
	}
	return w.define(recordString, []byte(s))
}

func (w *Writer) intern(table int, p unsafe.Pointer) uint64 {
	if p == nil {
		return 0
	}
	if id, ok := w.byPointer[p]; ok {
		return id
	}
	start, value := len(w.body), p
	switch table {
	case recordModule:
		// Two loads of one library can be equal in every field, and are still two modules.
		m := weak.Make((*Module)(p))
		if w.serials[m] == 0 {
			w.lastSerial++
			w.serials[m] = w.lastSerial
		}
		w.body = binary.AppendUvarint(w.body, w.serials[m])
	case recordStack:
		if s := (*Stack)(p); len(s.Locations) > maxList {
			cut := *s
			cut.Complete, value = false, unsafe.Pointer(&cut)
		}
	}
	w.encode(w.schema.records[table].fields, value)
	id, ok := w.byContent[table][string(w.body[start:])]
	if !ok {
		id = w.define(table, w.body[start:])
	}
	w.body, w.byPointer[p] = w.body[:start], id
	return id
}

func (w *Writer) define(table int, body []byte) uint64 {
	id := uint64(len(w.byContent[table]) + 1)
	w.byContent[table][string(body)] = id
	w.cost += tableCost(table, len(body))
	if w.cost > maxTables && w.err == nil {
		w.err = fmt.Errorf("one event refers to more than %d MiB of names and stacks", maxTables>>21)
	}
	w.emit(table, body)
	return id
}

func (w *Writer) emit(number int, body []byte) {
	records := binary.AppendUvarint(w.columns[columnRecords], uint64(number))
	records = append(binary.AppendUvarint(records, uint64(len(body))), body...)
	w.columns[columnRecords] = records
	if len(records) >= fullBlock {
		w.flush(false)
	}
}

// flush writes the pending records as a block, and after the last an empty block.
func (w *Writer) flush(last bool) {
	w.block = w.block[:0]
	if !w.started {
		w.block, w.started = binary.LittleEndian.AppendUint32(append(w.block, magic...), formatVersion), true
	}
	if len(w.columns[columnRecords]) > 0 {
		w.appendBlock(w.columns[:])
	}
	if last {
		w.appendBlock(nil)
	}
	for i := range w.columns {
		w.columns[i] = w.columns[i][:0]
	}
	if w.err == nil && len(w.block) > 0 {
		_, w.err = w.out.Write(w.block)
	}
}

func (w *Writer) appendBlock(columns [][]byte) {
	start, unpacked := len(w.block), 0
	w.block = append(w.block, make([]byte, blockHeader)...)
	for _, column := range columns {
		stored := w.pack(column)
		w.block = binary.AppendUvarint(binary.AppendUvarint(w.block, uint64(len(column))), uint64(len(stored)))
		w.block, unpacked = append(w.block, stored...), unpacked+len(column)
	}
	if missing := (unpacked+maxRatio-1)/maxRatio - len(w.block[start+blockHeader:]); missing > 0 {
		w.block = append(w.block, make([]byte, missing)...)
	}
	header, payload := w.block[start:], w.block[start+blockHeader:]
	binary.LittleEndian.PutUint32(header, uint32(len(payload)))
	binary.LittleEndian.PutUint32(header[4:], checksum(header[:4], payload))
}

// pack returns a column compressed, or as it is if that is no smaller.
func (w *Writer) pack(column []byte) []byte {
	if len(column) < smallColumn {
		return column
	}
	if w.zstd == nil {
		// Only a bad option is an error.
		w.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithWindowSize(128<<10), zstd.WithAllLitEntropyCompression(true), zstd.WithLowerEncoderMem(true))
	}
	w.packed = w.zstd.EncodeAll(column, w.packed[:0])
	if len(w.packed) < len(column) {
		return w.packed
	}
	return column
}
