package inspect

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"testing"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/internal/backend"
)

func TestLoaderLists(t *testing.T) {
	const rDebug, other, first, second, name = 0x100, 0x200, 0x300, 0x400, 0x500
	for what, c := range map[string]struct {
		words map[int][]uint64
		paths int
		fails bool
	}{
		"a circle":        {words: map[int][]uint64{rDebug: {1, first}, first: {0, name, 0, second}, second: {0, name, 0, first}}, fails: true},
		"a wild link":     {words: map[int][]uint64{rDebug: {1, first}, first: {0, name, 0, 1 << 63}}, fails: true},
		"two namespaces":  {words: map[int][]uint64{rDebug: {2, first, 0, 0, 0, other}, other: {2, second}, first: {0, name}, second: {0, name}}, paths: 2},
		"an old r_debug":  {words: map[int][]uint64{rDebug: {1, first, 0, 0, 0, other}, other: {2, second}, first: {0, name}, second: {0, name}}, paths: 1},
		"a changing list": {words: map[int][]uint64{rDebug: {1, first, 0, 1}, first: {0, name}}},
	} {
		mem := make([]byte, 0x1000)
		copy(mem[name:], "libx.so")
		for addr, words := range c.words {
			_, _ = binary.Encode(mem[addr:], binary.LittleEndian, words)
		}
		loader, err := Loader(bytes.NewReader(mem), arch.AMD64, rDebug, Listing{})
		if (err != nil) != c.fails {
			t.Fatalf("%s: error %v", what, err)
		}
		if err == nil && (len(loader.Libraries) != c.paths || c.paths > 0 && loader.Libraries[0].Path != "libx.so") {
			t.Errorf("%s: %+v, want %d of libx.so", what, loader.Libraries, c.paths)
		}
	}
}

func TestLoaderReadsOnlyWhatChanged(t *testing.T) {
	const rDebug, first, second, third, name = 0x100, 0x300, 0x400, 0x500, 0x600
	known := []backend.Library{{LinkMap: first, Dynamic: 1, Path: "first"}, {LinkMap: second, Dynamic: 2, Path: "second"}}
	added := backend.Library{LinkMap: third, Dynamic: 3, Path: "new"}
	for _, c := range []struct {
		shrunk bool
		want   []backend.Library
	}{
		// The first entry's link skips the second, which only a reading of the whole list can see.
		{false, []backend.Library{known[0], known[1], added}},
		{true, []backend.Library{known[0], added}},
	} {
		mem := make([]byte, 0x1000)
		copy(mem[name:], "new")
		for addr, words := range map[int][]uint64{
			rDebug: {1, first}, first: {0, name, 1, third}, second: {0, name, 2, third}, third: {0, name, 3, 0},
		} {
			_, _ = binary.Encode(mem[addr:], binary.LittleEndian, words)
		}
		loader, err := Loader(bytes.NewReader(mem), arch.AMD64, rDebug, Listing{Libraries: known, Shrunk: c.shrunk})
		if err != nil || !reflect.DeepEqual(loader.Libraries, c.want) {
			t.Errorf("shrunk %v: got %+v and %v, want %+v", c.shrunk, loader, err, c.want)
		}
	}
}

func TestLoaderAfterADlclose(t *testing.T) {
	const rDebug, global, name = 0x100, 0x200, 0x280
	var known []backend.Library
	for i := range uint64(5) {
		known = append(known, backend.Library{LinkMap: 0x300 + i*0x100, Dynamic: i + 1, Path: "known"})
	}
	// Whichever entries go, and whichever was named, the result is the list that is there.
	for gone := 2; gone < 1<<len(known); gone += 2 {
		mem := make([]byte, 0x1000)
		put := func(addr uint64, words ...uint64) { _, _ = binary.Encode(mem[addr:], binary.LittleEndian, words) }
		var want []backend.Library
		var next uint64
		for i, l := range slices.Backward(known) {
			put(l.LinkMap, 0, name, l.Dynamic, next)
			if gone>>i&1 == 0 {
				want, next = slices.Insert(want, 0, l), l.LinkMap
			}
		}
		put(rDebug, 1, next)
		put(global, next, uint64(len(want)))
		for _, closed := range known {
			loader, err := Loader(bytes.NewReader(mem), arch.AMD64, rDebug, Listing{known, true, closed.LinkMap, global})
			if err != nil || !reflect.DeepEqual(loader.Libraries, want) {
				t.Errorf("without %05b, closing %#x: got %+v and %v", gone, closed.LinkMap, loader, err)
			}
		}
	}
}
