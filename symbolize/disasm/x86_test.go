package disasm

import (
	"encoding/hex"
	"math/rand"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// snippet is a program of one function at 0x10000, with data at 0x20000.
type snippet []byte

const snippetStart = 0x10000

func (s snippet) Code(addr uint64, n int) []byte {
	if addr -= snippetStart; addr < uint64(len(s)) {
		return s[addr:min(int(addr)+n, len(s))]
	}
	return nil
}

func (s snippet) Extent(addr uint64) (start, end uint64, ok bool) {
	return snippetStart, snippetStart + uint64(len(s)), addr-snippetStart < uint64(len(s))
}
func (snippet) Mapped(addr uint64) bool           { return addr >= snippetStart && addr < 0x30000 }
func (snippet) Slot(uint64) (Value, string, bool) { return Value{}, "", false }
func (snippet) Symbol(uint64) (string, bool)      { return "", true }

func assemble(t *testing.T, text string) snippet {
	code, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return code
}

func TestVectorStoreOfZeroClears(t *testing.T) {
	// vpxor %xmm0,%xmm0,%xmm0; vmovdqa %ymm0,0x20000; vzeroupper; ret
	fn := NewReader(arch.AMD64, assemble(t, "c5 f9 ef c0  c5 fd 7f 05 f4 ff 00 00  c5 f8 77  c3")).Function(snippetStart, 0)
	if len(fn.Refs) != 1 || fn.Refs[0].Data != Number(0x20000) || fn.Refs[0].Access != Write|Clear || !fn.Returns {
		t.Errorf("got %+v, want one write of zero to 0x20000", fn)
	}
}

func readAnyCode(code []byte) int {
	spent := 0
	for _, a := range []*arch.Arch{arch.AMD64, arch.I386} {
		r := NewReader(a, snippet(code))
		for _, call := range r.Function(snippetStart, 500).Calls {
			r.At(snippetStart, call.Next, true, 500)
		}
		r.At(snippetStart, snippetStart+uint64(len(code))/2, false, 500)
		r.CallBefore(snippetStart+uint64(len(code)), nil)
		r.Parents(snippetStart, snippetStart, snippetStart+uint64(len(code)))
		r.Same(snippetStart, snippetStart+1)
		spent += r.Spent()
	}
	return spent
}

func TestRandomCodeIsReadInBoundedTime(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	code := make([]byte, 200)
	for range 1000 {
		random.Read(code)
		if spent := readAnyCode(code); spent > 10*maxInstructions {
			t.Fatalf("%d instructions read in %x", spent, code)
		}
	}
}

func FuzzFunction(f *testing.F) {
	f.Add([]byte{0xe8, 0xfb, 0xff, 0xff, 0xff, 0xeb, 0xfe})
	f.Add([]byte{0x62, 0xf1, 0xfe, 0x48, 0x6f, 0x44, 0x24, 0x01, 0xff, 0xe0})
	f.Fuzz(func(t *testing.T, code []byte) {
		code = code[:min(len(code), 512)]
		if spent := readAnyCode(code); spent > 10*maxInstructions {
			t.Fatalf("%d instructions read in %x", spent, code)
		}
	})
}
