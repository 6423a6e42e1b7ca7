package inspect

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/ortrace/ortrace/symbolize/arch"
)

func TestLoaderLists(t *testing.T) {
	const rDebug, other, first, second, name = 0x100, 0x200, 0x300, 0x400, 0x500
	for what, c := range map[string]struct {
		words map[int][]uint64
		paths int
		fails bool
	}{
		"a circle":        {words: map[int][]uint64{rDebug: {1, first}, first: {0, name, 0, second}, second: {0, name, 0, first}}, paths: 2},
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
		loader, err := Loader(bytes.NewReader(mem), arch.AMD64, rDebug)
		if (err != nil) != c.fails {
			t.Fatalf("%s: error %v", what, err)
		}
		if err == nil && (len(loader.Libraries) != c.paths || c.paths > 0 && loader.Libraries[0].Path != "libx.so") {
			t.Errorf("%s: %+v, want %d of libx.so", what, loader.Libraries, c.paths)
		}
	}
}
