package cpython

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/symbolize"
)

func TestLayoutsMatchTheHeaders(t *testing.T) {
	var read []layout
	printed := fixture.Run(t, "testdata/layouts.sh", append(fixture.Pythons(t), "/usr/bin/python3")...)
	if err := json.Unmarshal([]byte(printed), &read); err != nil {
		t.Fatal(err)
	}
	for _, want := range read {
		if got := layouts()[want.Minor-oldest]; !reflect.DeepEqual(got, want) {
			t.Errorf("layouts.json has %+v\nthe headers give %+v", got, want)
		}
	}
}

func TestUnknownBuildsAreRefused(t *testing.T) {
	published := func(version, freeThreaded uint64) []byte {
		data := binary.LittleEndian.AppendUint64([]byte("xdebugpy"), version)
		return append(binary.LittleEndian.AppendUint64(data, freeThreaded), make([]byte, maxPublished)...)
	}
	for _, c := range []struct {
		minor   int
		runtime []byte
		want    string
	}{
		{0, nil, "older than 3.9"},
		{99, nil, "does not know version 3.99"},
		{13, nil, "does not publish"},
		{13, published(0x030d00f0, 1), "free-threaded"},
		{14, published(0x030e00a1, 0), "pre-release"},
	} {
		if _, err := layoutOf(c.minor, c.runtime); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("3.%d: got %v, want %q", c.minor, err, c.want)
		}
	}
}

// damaged is a process's memory with some words replaced. It counts what is read of it.
type damaged struct {
	io.ReaderAt
	words map[uint64]uint64
	read  int
}

func (d *damaged) ReadAt(page []byte, start int64) (int, error) {
	d.read += len(page)
	n, err := d.ReaderAt.ReadAt(page, start)
	for addr, word := range d.words {
		if offset := addr - uint64(start); offset < uint64(n) {
			binary.LittleEndian.PutUint64(page[offset:], word)
		}
	}
	return n, err
}

const parked = `
import ctypes, os, threading
def inner():
    runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
    os.write(1, b"%d %d\n" % (runtime, threading.get_ident())); os.read(0, 1)
def outer():
    inner()
threading.Thread(target=outer, name="worker").start()
`

// park starts a Python that waits in a thread, and returns its interpreter, its memory and that thread.
func park(t *testing.T, program string) (*python, io.ReaderAt, uint64) {
	cmd := exec.CommandContext(t.Context(), program, "-c", parked)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	var runtime, handle uint64
	if _, err := fmt.Fscan(stdout, &runtime, &handle); err != nil {
		t.Fatal(err)
	}
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", cmd.Process.Pid))
	if err != nil {
		fixture.Missing(t, err.Error())
	}
	t.Cleanup(func() { memory.Close() })
	b, err := symbolize.NewCache(symbolize.Options{}).Open("", program)
	if err != nil {
		t.Fatal(err)
	}
	symbol, _ := b.Exported("_PyRuntime")
	found, err := Find(b, runtime-symbol.Addr)
	if found == nil {
		t.Fatalf("no interpreter in %s: %v", program, err)
	}
	return found.(*python), memory, handle
}

func TestCorruptStateCutsTheStack(t *testing.T) {
	for _, program := range append(fixture.Pythons(t), "/usr/bin/python3") {
		p, memory, handle := park(t, program)
		sound := p.Look(memory).(*view)
		frames := sound.frames(handle)
		if thread, _ := sound.Thread(handle); len(frames) != 5 || thread.Name != "worker" || !thread.Awaited {
			t.Fatalf("%s: the sound thread is %+v in %v", program, thread, frames)
		}
		outerName := sound.word(sound.placeOf(frames[1].addr).code + p.CodeName)
		for _, c := range []struct {
			name       string
			addr, word uint64
			want       []string
		}{
			{"a cycle", frames[1].addr + p.FramePrevious, frames[0].addr, []string{"inner", "outer"}},
			{"a wild frame", frames[1].addr + p.FramePrevious, 1 << 60, []string{"inner", "outer"}},
			{"a wild length", outerName + p.StringLength, 1 << 40, []string{"inner"}},
			{"no code", frames[1].addr + p.FrameCode, outerName, []string{"inner"}},
		} {
			v := p.Look(&damaged{ReaderAt: memory, words: map[uint64]uint64{c.addr: c.word}}).(*view)
			var got []string
			for _, f := range v.frames(handle) {
				got = append(got, f.Function)
			}
			if !slices.Equal(got, c.want) || !v.Calls(handle, nil, false).Cut {
				t.Errorf("%s, %s: got %q, want %q and a cut", program, c.name, got, c.want)
			}
		}
		checkRandomDamage(t, p, memory, handle, slices.Sorted(maps.Keys(sound.pages)))
	}
}

// checkRandomDamage fills the pages that a sound look reads with wild numbers and with pointers to each other.
func checkRandomDamage(t *testing.T, p *python, memory io.ReaderAt, handle uint64, pages []uint64) {
	random := rand.New(rand.NewPCG(1, 2))
	anywhere := func() uint64 { return pages[random.IntN(len(pages))] + random.Uint64N(pageSize)&^7 }
	for range 300 {
		d := &damaged{ReaderAt: memory, words: map[uint64]uint64{}}
		for range 200 {
			d.words[anywhere()], d.words[anywhere()] = anywhere(), random.Uint64()>>random.UintN(64)
		}
		v := p.Look(d)
		v.Calls(handle, nil, false)
		v.Thread(handle)
		v.State()
		if d.read > 2*budget {
			t.Fatalf("read %d bytes", d.read)
		}
	}
}
