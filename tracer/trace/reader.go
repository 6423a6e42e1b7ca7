package trace

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"
	"weak"

	"github.com/klauspost/compress/zstd"
)

var errCut = io.ErrUnexpectedEOF

// Reader reads a trace file as a stream, in bounded memory.
type Reader struct {
	in     *bufio.Reader
	err    error
	schema *schema
	history

	// offset is where the current block starts, and next where it ends.
	offset, next int64
	payload      []byte
	unpacked     [columnCount][]byte
	// columns is what is left of the current block.
	columns [columnCount][]byte
	zstd    *zstd.Decoder

	strings []string
	tables  [tableCount][]unsafe.Pointer
	cost    int
	// modules outlast a reset of the tables for as long as the caller holds them.
	modules map[uint64]weak.Pointer[Module]
	swept   int
}

// NewReader reads the start of a trace. Its error wraps [ErrEmpty], [ErrNotTrace]
// or [ErrNewerVersion], or is a [*DamageError] or the error of in.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReader(in), schema: loadSchema(), modules: map[uint64]weak.Pointer[Module]{}}
	var header [len(magic) + 4]byte
	n, err := io.ReadFull(r.in, header[:])
	version := binary.LittleEndian.Uint32(header[len(magic):])
	switch {
	case errors.Is(err, io.EOF):
		return nil, ErrEmpty
	case err != nil && !errors.Is(err, errCut):
		return nil, err
	case !strings.HasPrefix(magic, string(header[:min(n, len(magic))])):
		return nil, ErrNotTrace
	case err != nil:
		return nil, &DamageError{int64(n), errCut}
	case version == 0:
		return nil, ErrNotTrace
	case version > formatVersion:
		return nil, fmt.Errorf("%w: it has format version %d, and this release reads up to %d", ErrNewerVersion, version, formatVersion)
	}
	r.next, r.previous = int64(n), make([]uint64, r.schema.slots)
	return r, nil
}

// Next returns the next event, which the caller may keep. Events share their
// modules, locations, stacks and variables, so those must not be changed. Records
// and fields from a later release are skipped.
//
// At the end of a whole trace the error is [io.EOF]. At the end of the readable
// part of any other it is a [*DamageError]. Every later call returns the same error.
func (r *Reader) Next() (Event, error) {
	for r.err == nil {
		if len(r.columns[columnRecords]) == 0 {
			r.readBlock()
		} else if event := r.readRecord(); event != nil && r.err == nil {
			return event, nil
		}
	}
	return nil, r.err
}

func (r *Reader) damaged(format string, args ...any) {
	if r.err == nil {
		r.err = &DamageError{r.offset, fmt.Errorf(format, args...)}
	}
}

func (r *Reader) fill(buf []byte) bool {
	if _, r.err = io.ReadFull(r.in, buf); errors.Is(r.err, io.EOF) || errors.Is(r.err, errCut) {
		r.err = &DamageError{r.offset, errCut}
	}
	return r.err == nil
}

func (r *Reader) readBlock() {
	r.offset = r.next
	var header [blockHeader]byte
	if !r.fill(header[:]) {
		return
	}
	size := binary.LittleEndian.Uint32(header[:])
	if size > maxBlock {
		r.damaged("a block of %d bytes is beyond the limit of %d", size, maxBlock)
		return
	}
	r.payload = slices.Grow(r.payload[:0], int(size))[:size]
	if !r.fill(r.payload) {
		return
	}
	if want, got := binary.LittleEndian.Uint32(header[4:]), checksum(header[:4], r.payload); want != got {
		r.damaged("the block's checksum is %08x, not %08x", got, want)
		return
	}
	r.next += blockHeader + int64(size)
	if size == 0 {
		if _, r.err = r.in.ReadByte(); r.err == nil {
			r.err = &DamageError{r.next, errors.New("data follows the end of the trace")}
		}
		return
	}
	rest, limit := r.payload, min(maxBlock, maxRatio*uint64(size))
	room := limit
	for i := range r.columns {
		unpacked := r.uvarint(&rest)
		if r.columns[i] = r.bytes(&rest); unpacked > room {
			r.damaged("a block of %d bytes unpacks to more than the limit of %d", size, limit)
		}
		if room -= unpacked; r.err == nil && unpacked != uint64(len(r.columns[i])) {
			r.unpack(i, int(unpacked))
		}
	}
}

func (r *Reader) unpack(column, size int) {
	if r.zstd == nil {
		// Only a bad option is an error.
		r.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBlock), zstd.WithDecodeAllCapLimit(true))
	}
	r.unpacked[column] = slices.Grow(r.unpacked[column][:0], size)
	out, err := r.zstd.DecodeAll(r.columns[column], r.unpacked[column][:0:size])
	if err != nil {
		r.damaged("a block does not unpack: %s", err.Error())
	} else if len(out) != size {
		r.damaged("a column unpacks to %d bytes, not %d", len(out), size)
	}
	r.columns[column] = out
}

// uvarint, byte and bytes take a value from the front of data. After damage they return zero.
func (r *Reader) uvarint(data *[]byte) uint64 {
	value, n := binary.Uvarint(*data)
	if n <= 0 {
		r.damaged("a number is incomplete or too long")
		*data = nil
		return 0
	}
	*data = (*data)[n:]
	return value
}

func (r *Reader) byte(data *[]byte) byte {
	if len(*data) == 0 {
		r.damaged("a record is incomplete")
		return 0
	}
	value := (*data)[0]
	*data = (*data)[1:]
	return value
}

func (r *Reader) bytes(data *[]byte) []byte {
	n := r.uvarint(data)
	if n > uint64(len(*data)) {
		r.damaged("a value of %d bytes has only %d", n, len(*data))
		*data = nil
		return nil
	}
	value := (*data)[:n]
	*data = (*data)[n:]
	return value
}

// readRecord returns nil for a record that is no known event.
func (r *Reader) readRecord() Event {
	number := r.uvarint(&r.columns[columnRecords])
	body := r.bytes(&r.columns[columnRecords])
	if number < firstEvent {
		r.define(int(number), body)
		return nil
	}
	low := r.byte(&r.columns[columnTimeLow])
	r.at.Time += time.Duration(unzigzag(r.uvarint(&r.columns[columnTimeHigh])<<8 | uint64(low)))
	r.at.PID += int(unzigzag(r.uvarint(&body)))
	if i := int(r.byte(&body)); i < len(r.recent) {
		r.touch(i, r.recent[i])
	} else {
		r.newest += int(unzigzag(r.uvarint(&body)))
		r.touch(len(r.recent)-1, r.newest)
	}
	r.at.TID = r.recent[0]
	if number >= uint64(len(eventTypes)) || eventTypes[number] == nil {
		return nil
	}
	record := &r.schema.records[number]
	event := reflect.New(record.typ)
	*(*At)(event.UnsafePointer()) = r.at
	r.decode(record.fields, event.UnsafePointer(), body)
	return event.Interface().(Event)
}

func (r *Reader) define(number int, body []byte) {
	switch {
	case number == recordReset:
		r.strings, r.tables, r.cost = nil, [tableCount][]unsafe.Pointer{}, 0
		r.sweep()
		return
	case number >= tableCount:
		return
	case number == recordString && len(body) > maxString:
		r.damaged("a name of %d bytes is beyond the limit of %d", len(body), maxString)
		return
	}
	if r.cost += tableCost(number, len(body)); r.cost > maxTables {
		r.damaged("names and stacks are beyond the limit of %d MiB", maxTables>>20)
		return
	}
	if number == recordString {
		r.strings = append(r.strings, string(body))
		return
	}
	record := &r.schema.records[number]
	value := reflect.New(record.typ).UnsafePointer()
	if number == recordModule {
		serial := r.uvarint(&body)
		if known := r.modules[serial].Value(); known != nil {
			r.tables[number] = append(r.tables[number], unsafe.Pointer(known))
			return
		}
		r.modules[serial] = weak.Make((*Module)(value))
	}
	r.decode(record.fields, value, body)
	r.tables[number] = append(r.tables[number], value)
}

// sweep forgets the modules that nobody holds, whenever their number has doubled.
func (r *Reader) sweep() {
	if len(r.modules) > 2*r.swept {
		maps.DeleteFunc(r.modules, func(_ uint64, m weak.Pointer[Module]) bool { return m.Value() == nil })
		r.swept = len(r.modules)
	}
}

// decode fills a struct. Fields that an earlier release did not write stay zero.
func (r *Reader) decode(fields []field, base unsafe.Pointer, body []byte) {
	for i := 0; i < len(fields) && len(body) > 0; i++ {
		r.decodeField(&fields[i], unsafe.Add(base, fields[i].offset), &body)
	}
}

func (r *Reader) decodeField(f *field, p unsafe.Pointer, body *[]byte) {
	switch f.encoding {
	case asBool:
		*(*bool)(p) = r.byte(body) != 0
	case asByte:
		*(*byte)(p) = r.byte(body)
	case asInteger:
		value := r.previous[f.slot] + unzigzag(r.uvarint(body))
		if f.store(p, value); f.slot != 0 {
			r.previous[f.slot] = value
		}
	case asString:
		*(*string)(p) = lookUp(r, r.strings, r.uvarint(body))
	case asReference:
		*(*unsafe.Pointer)(p) = lookUp(r, r.tables[f.table], r.uvarint(body))
	case asList:
		n := r.uvarint(body)
		if n > maxList {
			r.damaged("a stack or list of %d entries is beyond the limit of %d", n, maxList)
		} else if n > uint64(len(*body)) {
			r.damaged("a list of %d entries has only %d bytes", n, len(*body))
		} else if n > 0 {
			r.decodeList(f, p, int(n), body)
		}
	case asStruct:
		r.decode(f.fields, p, r.bytes(body))
	}
}

func (r *Reader) decodeList(f *field, p unsafe.Pointer, n int, body *[]byte) {
	list, element := reflect.MakeSlice(f.typ, n, n), &f.fields[0]
	for i := range n {
		entry := list.Index(i)
		if r.decodeField(element, entry.Addr().UnsafePointer(), body); element.encoding == asReference && entry.IsNil() {
			r.damaged("a stack or list has an empty entry")
		}
	}
	reflect.NewAt(f.typ, p).Elem().Set(list)
}

func lookUp[T any](r *Reader, table []T, id uint64) (value T) {
	if id > uint64(len(table)) {
		r.damaged("a record refers to entry %d of a table of %d", id, len(table))
	} else if id > 0 {
		value = table[id-1]
	}
	return value
}

func (f *field) store(p unsafe.Pointer, value uint64) {
	switch f.size {
	case 8:
		*(*uint64)(p) = value
	case 4:
		*(*uint32)(p) = uint32(value)
	default:
		*(*uint16)(p) = uint16(value)
	}
}
