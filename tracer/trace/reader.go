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
	columns [columnCount]cursor
	zstd    *zstd.Decoder
	// fresh has unused events of each type, as allocating them one by one takes much of the time.
	fresh [len(eventTypes)]struct {
		events [16]Event
		left   int
	}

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
		if !r.columns[columnRecords].more() {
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
	_, r.err = io.ReadFull(r.in, buf)
	if errors.Is(r.err, io.EOF) || errors.Is(r.err, errCut) {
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
		_, r.err = r.in.ReadByte()
		if r.err == nil {
			r.err = &DamageError{r.next, errors.New("data follows the end of the trace")}
		}
		return
	}
	rest, limit := cursor{data: r.payload}, min(maxBlock, maxRatio*uint64(size))
	room := limit
	for i := range r.columns {
		unpacked := rest.uvarint()
		r.columns[i] = cursor{data: rest.bytes()}
		r.check(&rest)
		if unpacked > room {
			r.damaged("a block of %d bytes unpacks to more than the limit of %d", size, limit)
		}
		room -= unpacked
		if r.err == nil && unpacked != uint64(len(r.columns[i].data)) {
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
	out, err := r.zstd.DecodeAll(r.columns[column].data, r.unpacked[column][:0:size])
	if err != nil {
		r.damaged("a block does not unpack: %s", err.Error())
	} else if len(out) != size {
		r.damaged("a column unpacks to %d bytes, not %d", len(out), size)
	}
	r.columns[column].data = out
}

// cursor takes values from the front of some data. Once one is missing, it gives zeros.
type cursor struct {
	data []byte
	// next is beyond the end of data after a value was missing.
	next int
}

func (c *cursor) more() bool   { return c.next < len(c.data) }
func (c *cursor) failed() bool { return c.next > len(c.data) }

func (c *cursor) byte() byte {
	c.next++
	if c.failed() {
		return 0
	}
	return c.data[c.next-1]
}

func (c *cursor) uvarint() (value uint64) {
	for shift := 0; ; shift += 7 {
		b := c.byte()
		value |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			return value
		}
	}
}

// bytes takes a size and then as many bytes.
func (c *cursor) bytes() []byte {
	n := c.uvarint()
	if c.failed() || n > uint64(len(c.data)-c.next) {
		c.next = len(c.data) + 1
		return nil
	}
	c.next += int(n)
	return c.data[c.next-int(n) : c.next]
}

func (r *Reader) check(c *cursor) {
	if c.failed() {
		r.damaged("a record is incomplete")
	}
}

// readRecord returns nil for a record that is no known event.
func (r *Reader) readRecord() Event {
	records, low, high := &r.columns[columnRecords], &r.columns[columnTimeLow], &r.columns[columnTimeHigh]
	number := records.uvarint()
	body := cursor{data: records.bytes()}
	r.check(records)
	if number < firstEvent {
		r.define(int(number), &body)
		return nil
	}
	r.at.Time += time.Duration(unzigzag(high.uvarint()<<8 | uint64(low.byte())))
	r.at.PID += int(unzigzag(body.uvarint()))
	if i := int(body.byte()); i < len(r.recent) {
		r.touch(i, r.recent[i])
	} else {
		r.newest += int(unzigzag(body.uvarint()))
		r.touch(len(r.recent)-1, r.newest)
	}
	r.at.TID = r.recent[0]
	r.check(low)
	r.check(high)
	if number >= uint64(len(eventTypes)) || eventTypes[number] == nil {
		return nil
	}
	batch := &r.fresh[number]
	if batch.left == 0 {
		eventTypes[number](batch.events[:])
		batch.left = len(batch.events)
	}
	batch.left--
	event := batch.events[batch.left]
	p := reflect.ValueOf(event).UnsafePointer()
	*(*At)(p) = r.at
	r.decode(r.schema.records[number].fields, p, &body)
	return event
}

func (r *Reader) define(number int, body *cursor) {
	switch {
	case number == recordReset:
		r.strings, r.tables, r.cost = nil, [tableCount][]unsafe.Pointer{}, 0
		r.sweep()
		return
	case number >= tableCount:
		return
	case number == recordString && len(body.data) > maxString:
		r.damaged("a name of %d bytes is beyond the limit of %d", len(body.data), maxString)
		return
	}
	r.cost += tableCost(number, len(body.data))
	if r.cost > maxTables {
		r.damaged("names and stacks are beyond the limit of %d MiB", maxTables>>20)
		return
	}
	if number == recordString {
		r.strings = append(r.strings, string(body.data))
		return
	}
	record := &r.schema.records[number]
	value := reflect.New(record.typ).UnsafePointer()
	if number == recordModule {
		serial := body.uvarint()
		if known := r.modules[serial].Value(); known != nil {
			r.tables[number] = append(r.tables[number], unsafe.Pointer(known))
			return
		}
		r.modules[serial] = weak.Make((*Module)(value))
	}
	r.decode(record.fields, value, body)
	switch {
	case r.err != nil:
	case number == recordLocation:
		(*Location)(value).limit()
	case number == recordStack:
		(*Stack)(value).limit()
	}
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
func (r *Reader) decode(fields []field, base unsafe.Pointer, body *cursor) {
	for i := 0; i < len(fields) && body.more(); i++ {
		f := &fields[i]
		p := unsafe.Add(base, f.offset)
		switch f.encoding {
		case asBool:
			*(*bool)(p) = body.byte() != 0
		case asByte:
			*(*byte)(p) = body.byte()
		case asInteger:
			value := r.previous[f.slot] + unzigzag(body.uvarint())
			f.store(p, value)
			if f.slot != 0 {
				r.previous[f.slot] = value
			}
		case asString:
			*(*string)(p) = lookUp(r, r.strings, body.uvarint())
		case asReference:
			*(*unsafe.Pointer)(p) = lookUp(r, r.tables[f.table], body.uvarint())
		case asList:
			r.decodeList(f, p, body)
		case asStruct:
			r.decodeStruct(f, p, body)
		}
	}
	r.check(body)
}

// decodeStruct narrows the cursor to a nested struct, and leaves it after the struct's last field, known or not.
func (r *Reader) decodeStruct(f *field, p unsafe.Pointer, body *cursor) {
	size := len(body.bytes())
	if whole, end := len(body.data), body.next; !body.failed() {
		body.data, body.next = body.data[:end], end-size
		r.decode(f.fields, p, body)
		body.data, body.next = body.data[:whole], end
	}
}

func (r *Reader) decodeList(f *field, p unsafe.Pointer, body *cursor) {
	count := body.uvarint()
	n := int(min(count, maxList))
	if count > maxList {
		r.damaged("a stack or list of %d entries is beyond the limit of %d", count, maxList)
	}
	if n == 0 || r.err != nil {
		return
	}
	list := reflect.MakeSlice(f.typ, n, n)
	for i := range n {
		if !body.more() {
			r.damaged("a list of %d entries has only %d", n, i)
			return
		}
		entry := list.Index(i)
		r.decode(f.fields, entry.Addr().UnsafePointer(), body)
		if f.fields[0].encoding == asReference && entry.IsNil() {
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
