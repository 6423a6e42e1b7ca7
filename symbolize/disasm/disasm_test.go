//go:build linux

package disasm_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/disasm"
)

// file is a program of one module, at the addresses of its file.
type file struct{ *symbolize.Binary }

func (f file) Extent(addr uint64) (start, end uint64, ok bool) { return f.FunctionExtent(addr) }

func (f file) Mapped(addr uint64) bool {
	lo, hi := f.Binary.Extent()
	return max(lo, 0x1000) <= addr && addr < hi
}

func (f file) Symbol(addr uint64) (string, bool) {
	s, _ := f.Function(addr)
	return s.Name, f.Mapped(addr)
}

func (f file) Slot(addr uint64) (disasm.Value, string, bool) {
	r, ok := f.Relocation(addr)
	switch r.Kind {
	case symbolize.Address, symbolize.JumpSlot:
		return disasm.Number(r.Value), r.Symbol, ok
	case symbolize.TLSModule, symbolize.TLSPointerOffset, symbolize.TLSDesc:
		if w := f.Arch().WordSize; r.Kind == symbolize.TLSModule && r.Symbol == "" {
			r.Value = uint64(f.Bytes(addr+uint64(w), 1)[0])
		}
		return disasm.Value{Base: disasm.ThreadLocal, Offset: int64(r.Value) + r.Addend}, r.Symbol, ok
	}
	return disasm.Value{}, "", false
}

func (f file) addr(t *testing.T, name string) uint64 {
	s, ok := f.Lookup(name)
	if !ok {
		t.Fatalf("no symbol %s", name)
	}
	return s.Addr
}

// name returns the variable at the root of a value.
func (f file) name(v disasm.Value) string {
	var found symbolize.Variable
	switch v.Base {
	case disasm.Constant:
		found, _ = f.VariableSymbol(uint64(v.Offset))
	case disasm.ThreadLocal:
		found, _ = f.TLSVariable(uint64(v.Offset))
	case disasm.ThreadPointer:
		found, _ = f.TLSVariable(uint64(v.Offset - f.Arch().ProgramTLS(f.TLS())))
	}
	return found.Name
}

// eachBuild runs a test on the same source as several compilers, levels, word sizes and TLS models make it.
func eachBuild(t *testing.T, test func(*testing.T, file, *disasm.Reader)) {
	for _, build := range []string{
		"cc -O2", "cc -O0", "cc -O2 -no-pie -fno-pic", "cc -O2 -shared -fPIC", "cc -O0 -shared -fPIC -fcf-protection=full",
		"cc -O2 -shared -fPIC -fno-plt -ftls-model=initial-exec", "gcc -O2 -shared -fPIC -mtls-dialect=gnu2 -march=x86-64-v4",
		"clang -O2 -shared -fPIC", "clang -O0 -shared -fPIC",
		"cc -m32 -O2 -shared -fPIC", "cc -m32 -O0", "clang -m32 -O2 -shared -fPIC",
		"arm64 -O2", "arm64 -O0", "arm64 -O2 -no-pie -fno-pic", "arm64 -O2 -shared -fPIC -mbranch-protection=standard",
		"arm64 -O0 -shared -fPIC", "arm64 -O2 -shared -fPIC -ftls-model=initial-exec",
		"arm64 -O2 -shared -fPIC -mtls-dialect=trad -march=armv8.5-a",
	} {
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			words := strings.Fields(build)
			if slices.Contains(words, "-m32") {
				fixture.NeedM32(t)
			}
			if words[0] == "arm64" {
				words[0] = fixture.ARM64(t, "bin/gcc")
				words = append(words, "-Wl,-z,separate-code") // Mapped takes the first page for numbers.
			}
			path := fixture.BuildWith(t, fixture.Need(t, words[0]), fixture.Path("symbolize", "disasm", "testdata", "uses.c"), words[1:]...)
			cache := symbolize.NewCache(symbolize.Options{})
			defer cache.Close()
			binary, err := cache.Open("", path)
			if err != nil {
				t.Fatal(err)
			}
			test(t, file{binary}, disasm.NewReader(binary.Arch(), file{binary}))
		})
	}
}

func TestReading(t *testing.T) {
	const budget = 1000
	eachBuild(t, func(t *testing.T, f file, r *disasm.Reader) {
		for _, want := range []struct {
			function, variable string
			access, not        disasm.Access
		}{
			{"clears", "buffer", disasm.Free | disasm.Clear, 0},
			{"frees_through_calls", "table", disasm.Free, disasm.Write},
			{"reads_row", "table", disasm.Read, disasm.Write | disasm.Free},
			{"asks_key", "key", disasm.GetKey, disasm.SetKey},
			{"asks_by_value", "key", disasm.GetKey, disasm.SetKey},
			{"makes_key", "key", disasm.Address, disasm.GetKey},
			{"counts", "counter", disasm.Write, disasm.Clear},
			{"counts_privately", "private_counter", disasm.Write, disasm.Clear},
			{"chooses", "buffer", disasm.Free, disasm.Write},
		} {
			var got disasm.Access
			for _, ref := range r.Function(f.addr(t, want.function), budget).Refs {
				if f.name(ref.Data) == want.variable {
					got |= ref.Access
				}
			}
			if got&want.access != want.access || got&want.not != 0 {
				t.Errorf("%s does %08b to %s, want %08b and not %08b", want.function, got, want.variable, want.access, want.not)
			}
		}

		for _, ref := range r.Function(f.addr(t, "asks_key"), budget).Refs {
			if ref.Data.Base == disasm.Argument {
				t.Errorf("asks_key ignores its argument, but has %+v", ref)
			}
		}

		if !slices.ContainsFunc(r.Function(f.addr(t, "takes_number"), budget).Refs, func(ref disasm.Ref) bool { return ref.Data.Base == disasm.Argument }) {
			t.Error("takes_number is not seen to use its argument")
		}

		checks := f.addr(t, "checks")
		calls := r.Function(checks, budget).Calls
		i := slices.IndexFunc(calls, func(c disasm.Call) bool { return c.Symbol == "abort" })
		if i < 0 {
			t.Fatalf("checks calls %+v, and not abort", calls)
		}
		site := r.At(checks, calls[i].Next, true, budget)
		if site == nil || !site.Final || len(site.Guards) == 0 || f.name(site.Guards[0]) != "ready" {
			t.Fatalf("the call to abort is %+v, want it final and guarded by ready", site)
		}
		before := map[string]bool{}
		for _, ref := range site.Before {
			before[f.name(ref.Data)] = true
		}
		if !before["buffer"] || before["counter"] {
			t.Errorf("the way to abort refers to %v, want buffer and not counter", before)
		}
		if start, _, _ := f.Extent(calls[i].PC); start != checks {
			if lo, hi := start, start+1<<16; !slices.Contains(r.Parents(calls[i].PC, lo, hi), checks) {
				t.Error("checks is not found as the parent of its cold part")
			}
		}

		if clears, counts := f.addr(t, "clears"), f.addr(t, "counts"); !r.Same(clears, clears) || r.Same(clears, counts) {
			t.Error("Same does not tell one function from another")
		}
		if fn := r.Function(f.addr(t, "clears"), budget); fn.Pops != 0 || fn.Drift != 0 || !fn.Returns {
			t.Errorf("clears pops %d, drifts by %d and returns %v", fn.Pops, fn.Drift, fn.Returns)
		}
		if f.Arch().WordSize == 4 {
			if got := r.Function(f.addr(t, "pops"), budget).Pops; got != 8 {
				t.Errorf("the stdcall function pops %d bytes, want 8", got)
			}
		}
	})
}
