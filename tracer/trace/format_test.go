package trace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
)

func encode(tb testing.TB, events ...Event) []byte {
	tb.Helper()
	var file bytes.Buffer
	w := NewWriter(&file)
	for _, e := range events {
		if err := w.Write(e); err != nil {
			tb.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		tb.Fatal(err)
	}
	return file.Bytes()
}

// decode returns the events of a file, and a nil error if it is whole.
func decode(file []byte) (events []Event, err error) {
	r, err := NewReader(bytes.NewReader(file))
	for err == nil {
		var e Event
		if e, err = r.Next(); err == nil {
			events = append(events, e)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return events, err
}

func randomize(rng *rand.Rand, v reflect.Value) {
	if rng.IntN(5) == 0 && v.Kind() != reflect.Pointer && v.Kind() != reflect.Struct {
		return
	}
	switch n := rng.Uint64() >> rng.IntN(64); {
	case v.CanInt():
		v.SetInt(int64(n) * int64(1-2*rng.IntN(2)))
	case v.CanUint():
		v.SetUint(n)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprint("\xff\x00name", n%50))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		randomize(rng, v.Elem())
	case v.Kind() == reflect.Struct:
		for _, member := range v.Fields() {
			if member.Kind() != reflect.Pointer || rng.IntN(4) > 0 {
				randomize(rng, member)
			}
		}
	default:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 1+int(n%3), 3))
		}
		for i := range v.Len() {
			randomize(rng, v.Index(i))
		}
	}
}

func randomEvents(seed uint64, rounds int) (events []Event) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for range rounds {
		for _, allocate := range eventTypes {
			if allocate != nil {
				events = append(events, nil)
				allocate(events[len(events)-1:])
				randomize(rng, reflect.ValueOf(events[len(events)-1]).Elem())
			}
		}
	}
	return events
}

func TestEveryEventSurvives(t *testing.T) {
	want := randomEvents(1, 400)
	got, err := decode(encode(t, want...))
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(want, got) {
		t.Error(cmp.Diff(want, got))
	}
}

func TestEveryEventHasANumber(t *testing.T) {
	numbered := map[string]bool{}
	for typ := range loadSchema().numbers {
		numbered[typ.Elem().Name()] = typ.Elem().Field(0).Type == reflect.TypeFor[At]()
	}
	files, _ := filepath.Glob("*.go")
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			spec, _ := node.(*ast.TypeSpec)
			if spec == nil {
				continue
			}
			if s, ok := spec.Type.(*ast.StructType); ok && !numbered[spec.Name.Name] &&
				slices.ContainsFunc(s.Fields.List, func(f *ast.Field) bool { return f.Names == nil && fmt.Sprint(f.Type) == "At" }) {
				t.Errorf("%s needs a line in eventTypes, and At as its first field", spec.Name.Name)
			}
		}
	}
}

func TestSharing(t *testing.T) {
	first, again := &Module{Path: "/lib/a.so"}, &Module{Path: "/lib/a.so"}
	stack := func() *Stack { return &Stack{Locations: []*Location{{Module: first, Addr: 1}}} }
	events := []Event{&Load{Module: first, Stack: stack()}, &Load{Module: again, Stack: stack()}}
	for i := range maxTables / maxString {
		events = append(events, &Note{Text: fmt.Sprintf("%0*d", maxString, i)})
	}
	got, err := decode(encode(t, append(events, &Unload{Module: first})...))
	if err != nil {
		t.Fatal(err)
	}
	a, b, unload := got[0].(*Load), got[1].(*Load), got[len(got)-1].(*Unload)
	if a.Module == b.Module {
		t.Error("two loads became one module")
	}
	if a.Stack != b.Stack || a.Stack.Locations[0].Module != a.Module {
		t.Error("equal stacks are not shared")
	}
	if unload.Module != a.Module {
		t.Error("a module lost its identity when the tables were reset")
	}
}

func TestWriterMemoryStaysFlat(t *testing.T) {
	w := NewWriter(io.Discard)
	const loads = 300_000
	for i := range loads {
		if err := w.Write(&Load{Module: &Module{Start: uint64(i)}}); err != nil {
			t.Fatal(err)
		}
		if i%50_000 == 0 {
			runtime.GC()
		}
	}
	runtime.GC()
	if w.reset(); len(w.serials) > loads/2 {
		t.Errorf("the writer still knows %d of %d modules", len(w.serials), loads)
	}
}

func TestWriterCutsToTheLimits(t *testing.T) {
	deep := &Stack{Locations: make([]*Location, maxList+1), Complete: true}
	got, err := decode(encode(t, &Throw{Type: strings.Repeat("é", maxString), Stack: deep}))
	if err != nil {
		t.Fatal(err)
	}
	e := got[0].(*Throw)
	if len(e.Type) > maxString || !strings.HasSuffix(e.Type, "é...") || len(e.Stack.Locations) != maxList || e.Stack.Complete {
		t.Errorf("got a name of %d bytes and %d frames, complete: %v", len(e.Type), len(e.Stack.Locations), e.Stack.Complete)
	}
}

type fullDisk struct {
	bytes.Buffer
	room int
}

var errFull = errors.New("no space left")

func (d *fullDisk) Write(p []byte) (int, error) {
	n, _ := d.Buffer.Write(p[:min(len(p), d.room-d.Len())])
	if n < len(p) {
		return n, errFull
	}
	return n, nil
}

func TestWriterErrors(t *testing.T) {
	disk := &fullDisk{room: 60}
	w := NewWriter(disk)
	for _, bad := range []Event{nil, (*Note)(nil), Note{}} {
		if w.Write(bad) == nil {
			t.Errorf("wrote %#v", bad)
		}
	}
	if err := errors.Join(w.Write(&Note{Text: "kept"}), w.Flush(), w.Write(&Note{Text: strings.Repeat("lost", 20)})); err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{w.Flush(), w.Write(&End{}), w.Close()} {
		if !errors.Is(err, errFull) {
			t.Errorf("got %v, want %v", err, errFull)
		}
	}
	if got, err := decode(disk.Bytes()); len(got) != 1 || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("read %d events and %v", len(got), err)
	}
}

func TestDamageAtEveryByte(t *testing.T) {
	events := randomEvents(2, 1)[:20]
	var buf bytes.Buffer
	w := NewWriter(&buf)
	var ends []int // where the block of each event ends
	for batch := range slices.Chunk(events, 5) {
		for _, e := range batch {
			_ = w.Write(e)
		}
		_ = w.Flush()
		ends = append(ends, slices.Repeat([]int{buf.Len()}, len(batch))...)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	file := buf.Bytes()
	for at := range file {
		flipped := slices.Clone(file)
		flipped[at] ^= 1 << (at % 8)
		sound, _ := slices.BinarySearch(ends, at+1)
		for what, bad := range map[string][]byte{"cut": file[:at], "flipped": flipped, "zeroed": append(slices.Clone(file[:at]), make([]byte, 2*len(file))...)} {
			got, err := decode(bad)
			var damage *DamageError
			if !errors.As(err, &damage) && !errors.Is(err, ErrEmpty) && !errors.Is(err, ErrNotTrace) && !errors.Is(err, ErrNewerVersion) {
				t.Fatalf("%s at %d: got %v", what, at, err)
			}
			// Zeros may be what was there.
			if len(got) < sound || len(got) > sound && what != "zeroed" || len(got) > 0 && !reflect.DeepEqual(got, events[:len(got)]) {
				t.Fatalf("%s at %d: got %d events, want the first %d", what, at, len(got), sound)
			}
		}
	}
}

func uvarints(values ...uint64) (data []byte) {
	for _, v := range values {
		data = binary.AppendUvarint(data, v)
	}
	return data
}

func record(number uint64, body ...byte) []byte {
	return append(uvarints(number, uint64(len(body))), body...)
}

// fileOf frames payloads as a whole file.
func fileOf(payloads ...[]byte) []byte {
	file := binary.LittleEndian.AppendUint32([]byte(magic), formatVersion)
	for _, payload := range append(payloads, nil) {
		size := binary.LittleEndian.AppendUint32(nil, uint32(len(payload)))
		file = append(binary.LittleEndian.AppendUint32(append(file, size...), checksum(size, payload)), payload...)
	}
	return file
}

// blockOf stores records without compression, with time for three events that are 1 ns apart.
func blockOf(records ...[]byte) []byte {
	column := slices.Concat(records...)
	return slices.Concat(uvarints(uint64(len(column)), uint64(len(column))), column, []byte{3, 3, 2, 2, 2, 3, 3, 0, 0, 0})
}

func TestOtherReleases(t *testing.T) {
	got, err := decode(fileOf(blockOf(
		record(15, 1, 2, 3),                // an unknown definition
		record(1000, 14, 4, 16, 99, 99),    // an unknown event of pid 7 and tid 8
		record(22, 0, 0, 4, 1, 6, 0, 9, 9), // a ProcessExit with more fields, inside its Outcome and after it
		record(23, 0, 0, 10),               // an Exit without its last field
	)))
	want := []Event{&ProcessExit{At{2, 7, 8}, Outcome{Kind: OutcomeExit, Code: 3}}, &Exit{At: At{3, 7, 8}, Status: 5}}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestRefusals(t *testing.T) {
	packer, _ := zstd.NewWriter(nil)
	bomb := packer.EncodeAll(make([]byte, 2*maxBlock), nil)
	tables := blockOf(slices.Repeat(record(recordLocation), maxTables/64+1))
	for want, file := range map[string][]byte{
		"the file is empty":                     nil,
		"not an ortrace trace":                  []byte("{}\n"),
		"format version 2, and this release":    []byte(magic + "\x02\x00\x00\x00"),
		"cut short at byte 12":                  fileOf()[:15],
		"data follows the end":                  append(fileOf(), 0),
		"block of 4294967295 bytes is beyond":   append(fileOf()[:12], "\xff\xff\xff\xffcrc."...),
		"unpacks to more than the limit":        fileOf(append(uvarints(2*maxBlock, uint64(len(bomb))), bomb...)),
		"does not unpack":                       fileOf(append(uvarints(1000, uint64(len(bomb))), bomb...)),
		"name of 16385 bytes is beyond":         fileOf(blockOf(record(recordString, make([]byte, maxString+1)...))),
		"list of 4097 entries is beyond":        fileOf(blockOf(record(recordStack, uvarints(maxList+1)...))),
		"has an empty entry":                    fileOf(blockOf(record(recordStack, 1, 0))),
		"refers to entry 1 of a table of 0":     fileOf(blockOf(record(18, 0, 0, 1))),
		"stacks are beyond the limit of 64 MiB": fileOf(tables),
	} {
		if _, err := decode(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRepetitiveTraceStaysWithinTheRatio(t *testing.T) {
	events := slices.Repeat([]Event{&Return{}}, 200_000)
	if got, err := decode(encode(t, events...)); err != nil || len(got) != len(events) {
		t.Errorf("read %d of %d events: %v", len(got), len(events), err)
	}
}

// churn emits what short threads with five destructors each do, with times as noisy as real ones.
func churn(threads int, emit func(Event)) {
	rng := rand.New(rand.NewPCG(3, 0))
	stack, function := &Stack{Locations: []*Location{{Addr: 1}}}, &Location{Addr: 2}
	var now time.Duration
	at := func(tid int) At {
		now += time.Duration(1000 + rng.ExpFloat64()*3000)
		return At{now, 1000, tid}
	}
	for i := range threads {
		tid, handle := 1001+i, uint64(0x7f0000000000+i%2<<23)
		emit(&ThreadCreate{At: at(1000), Child: tid, Handle: handle, Routine: function, Stack: stack})
		emit(&Join{At: at(1000), Target: tid, Handle: handle, Stack: stack})
		emit(&StateChange{At: at(1000), State: Blocked, Futex: Pointer{Addr: handle + 720}})
		emit(&StateChange{At: at(tid), State: OnCPU})
		emit(&Register{At: at(tid), Kind: TLSDestructor, Function: function, Object: Pointer{Addr: handle - 8}, Stack: stack})
		for key := range 5 {
			emit(&Call{At: at(tid), Kind: KeyDestructor, Function: function, Object: Pointer{Addr: uint64(0x550000 + 4*key)}, Key: key, Round: 1})
			if rng.IntN(2) == 0 {
				emit(&StateChange{At: at(tid), State: Runnable})
				emit(&StateChange{At: at(tid), State: OnCPU})
			}
			emit(&Return{At: at(tid)})
		}
		emit(&ThreadExit{At: at(tid)})
		emit(&StateChange{At: at(1000), State: Runnable})
		emit(&StateChange{At: at(1000), State: OnCPU})
	}
}

func TestSizeOfAShortThread(t *testing.T) {
	const threads = 5000
	var events []Event
	churn(threads, func(e Event) { events = append(events, e) })
	size := len(encode(t, events...)) / threads
	if t.Logf("%d bytes for %d events", size, len(events)/threads); size > 100 {
		t.Errorf("a thread takes %d bytes, want at most 100", size)
	}
}

func BenchmarkFile(b *testing.B) {
	var events []Event
	churn(10_000, func(e Event) { events = append(events, e) })
	file := encode(b, events...)
	for name, work := range map[string]func(){"write": func() { encode(b, events...) }, "read": func() { _, _ = decode(file) }} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				work()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(events)), "ns/event")
		})
	}
}

func TestNames(t *testing.T) {
	libc, app := &Module{Path: "/lib/libc.so.6", System: true}, &Module{Path: "/bin/app", Bias: 0x1000}
	inlined := &Location{Module: app, Frames: []Frame{{Function: "inner"}, {Function: "outer"}}}
	got := []string{
		SignalName(11), SignalName(31), SignalName(34), ErrnoName(11), ErrnoName(22), ErrnoName(35), ErrnoName(200),
		Stopped.String(), WaitSyscall.String(), State(9).String(),
		inlined.Name(), inlined.Symbol(), (&Location{Module: app, Addr: 0x1234}).Name(), (&Location{Addr: 16}).Name(), (*Location)(nil).Name(),
		Pointer{Addr: 255}.Name(), Pointer{Variable: &Variable{Module: app, Addr: 8, TLS: true}}.Name(),
		(&Stack{Locations: []*Location{{Module: libc}, inlined}}).Caller().Name(),
	}
	want := []string{
		"SIGSEGV", "SIGSYS", "SIG34", "EAGAIN", "EINVAL", "EDEADLK", "errno 200", "stopped", "syscall", "unknown-9",
		"inner", "outer", "app+0x234", "0x10", "??", "0xff", "app+tls+0x8", "inner",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
