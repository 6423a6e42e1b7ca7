package probe

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/internal/libcs"
	"github.com/ortrace/ortrace/symbolize"
)

func open(tb testing.TB, path string) *symbolize.Binary {
	tb.Helper()
	cache := symbolize.NewCache(symbolize.Options{})
	tb.Cleanup(cache.Close)
	b, err := cache.Open("", path)
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

// library returns the file that the compiler links for a name.
func library(tb testing.TB, name string, flags ...string) string {
	tb.Helper()
	return strings.TrimSpace(fixture.Run(tb, fixture.Need(tb, "cc"), append(flags, "-print-file-name="+name)...))
}

func summary(set *Set) (lines []string) {
	for _, p := range set.Probes {
		lines = append(lines, fmt.Sprintf("%d at %#x fetches %v", p.Kind, p.Addr, p.Fetch))
	}
	slices.Sort(lines)
	return lines
}

func count(set *Set, kind Kind) (n int) {
	for _, p := range set.Probes {
		if p.Kind == kind {
			n++
		}
	}
	return n
}

// The symbols of a glibc as it is shipped say whether the search is right about a stripped copy.
func TestSearchAgreesWithSymbols(t *testing.T) {
	homes := map[Kind][]string{
		KeyCall:     {"__nptl_deallocate_tsd"},
		TLSCall:     {"__call_tls_dtors"},
		HandlerCall: {"__run_exit_handlers", "__cxa_finalize"},
		FiniCall:    {"_dl_fini", "_dl_call_fini", "_dl_close_worker", "call_destructors"},
	}
	for _, version := range libcs.Versions {
		t.Run(version, func(t *testing.T) {
			shipped, stripped := libcs.Sysroot(t, version, false).Dir, libcs.Sysroot(t, version, true).Dir
			found := map[Kind]bool{TLSCall: version == "2.17"}
			for _, file := range libcs.Files {
				oracle := open(t, filepath.Join(shipped, file))
				want, got := Find(oracle), Find(open(t, filepath.Join(stripped, file)))
				if diff := cmp.Diff(summary(want), summary(got)); diff != "" || want.Layout != got.Layout || len(got.Missing)+len(got.Direct) > 0 {
					t.Errorf("%s: missing %q, direct %v, layout %+v for %+v, probes (-shipped +stripped):\n%s", file, got.Missing, got.Direct, got.Layout, want.Layout, diff)
				}
				for addr, name := range got.Names {
					if !strings.HasPrefix(oracle.Name(addr), name) {
						t.Errorf("%s: %s was taken for %s", file, oracle.Name(addr), name)
					}
				}
				for _, p := range got.Probes {
					found[p.Kind] = true
					if bytes.Equal(oracle.Code(p.Addr, 5), []byte{0x0f, 0x1f, 0x44, 0, 0}) {
						t.Errorf("%s: a probe of kind %d is on the nop that the kernel rewrites", file, p.Kind)
					}
					home := oracle.Name(p.Addr)
					if names := homes[p.Kind]; names != nil && !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(home, name) }) {
						t.Errorf("%s: a call of kind %d is probed in %s", file, p.Kind, home)
					}
				}
			}
			for kind := range homes {
				if !found[kind] {
					t.Errorf("no call of kind %d is probed", kind)
				}
			}
		})
	}
}

// The usual probes would record the same, so only this test notices that a loop is no longer recognised.
func TestGlibcsLoopsGetTheCheaperProbes(t *testing.T) {
	fixture.NeedM32(t)
	paths := []string{library(t, "libc.so.6"), library(t, "libc.so.6", "-m32"), filepath.Join(libcs.Sysroot(t, "2.39", true).Dir, "libc.so.6")}
	for _, path := range paths {
		var forUprobes []Kind
		for _, p := range Find(open(t, path)).Probes {
			if p.Only == Uprobe {
				forUprobes = append(forUprobes, p.Kind)
			}
			if p.Kind == KeyCall && p.Fetch[len(p.Fetch)-1].Base != Saved {
				t.Errorf("%s: a key destructor's call does not stand for the return before it", path)
			}
		}
		if !slices.Equal(forUprobes, []Kind{TLSCall, TLSReturn, TLSCall}) {
			t.Errorf("%s: the list of thread_local destructors has the probes %v", path, forUprobes)
		}
	}
}

func TestSitesThatAreNotFoundAskForTheFallback(t *testing.T) {
	path := library(t, "libc.so.6")
	b := open(t, path)
	image, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	runner, _ := b.Exported("__call_tls_dtors")
	offset, _ := b.Offset(runner.Addr)
	image[offset] = 0xc3 // ret
	if b, err = symbolize.Parse("libc.so.6", image); err != nil {
		t.Fatal(err)
	}
	if set := Find(b); !slices.Equal(set.Direct, []Kind{TLSCall}) || count(set, TLSCall) != 0 || count(set, HandlerCall) == 0 {
		t.Errorf("direct %v and note %q, want the fallback for thread_local destructors alone", set.Direct, set.Note)
	}
}

func TestOrdinaryBinariesHaveNoProbes(t *testing.T) {
	for _, path := range []string{library(t, "libm.so.6"), fixture.Workload(t, "churn.cc")} {
		if set := Find(open(t, path)); len(set.Probes)+len(set.Missing) > 0 || set.System || set.Libc {
			t.Errorf("%s: %+v", path, set)
		}
	}
}

func TestUnwinderIsProbedWhereverItIs(t *testing.T) {
	for _, path := range []string{library(t, "libgcc_s.so.1"), fixture.Workload(t, "churn.cc", "-static-libgcc", "-static-libstdc++")} {
		if n := count(Find(open(t, path)), Throw); n != 1 {
			t.Errorf("%s has %d probes for exceptions", path, n)
		}
	}
}

func TestSanitizer(t *testing.T) {
	for flags, want := range map[string]bool{
		"-O2": false, "-fsanitize=undefined": false,
		"-fsanitize=address": true, "-fsanitize=thread": true, "-fsanitize=address -static-libasan -s": true,
	} {
		if want && !filepath.IsAbs(library(t, "libasan.a")) {
			fixture.Missing(t, "the compiler has no sanitizers")
		}
		if got := Sanitizer(open(t, fixture.Workload(t, "handlers.c", strings.Fields(flags)...))); got != want {
			t.Errorf("%s: %t", flags, got)
		}
	}
}

func TestONNXRuntimeTable(t *testing.T) {
	path, copied := filepath.Join(fixture.ORT(t), "lib", "libonnxruntime.so"), filepath.Join(t.TempDir(), "libonnxruntime.so")
	fixture.Run(t, fixture.Need(t, "strip"), "-o", copied, path)
	oracle, set := open(t, path), Find(open(t, copied))
	agree := 0
	for addr, name := range set.Names {
		// A few members of the table are named differently from the functions in them.
		if got := oracle.Name(addr); got == name {
			agree++
		} else if !strings.HasPrefix(got, "OrtApis::") {
			t.Errorf("%s was taken for %s", got, name)
		}
	}
	if len(set.Names) != 255 || agree < 250 || count(set, ObjectCreate) != 8 || count(set, ObjectRelease) != 2 || len(set.Missing) > 0 {
		t.Errorf("%d of %d names agree, with probes %v and missing %q", agree, len(set.Names), summary(set), set.Missing)
	}
	for _, p := range set.Probes {
		if want := "OrtApis::" + p.Object.API; (p.Kind == ObjectCreate || p.Kind == ObjectRelease) && oracle.Name(p.Addr) != want {
			t.Errorf("%s is probed in %s", want, oracle.Name(p.Addr))
		}
	}
}

// FuzzSearch overwrites part of a function that the search reads, in a 64-bit libc.
func FuzzSearch(f *testing.F) {
	path := library(f, "libc.so.6")
	image, err := os.ReadFile(path)
	if err != nil {
		f.Fatal(err)
	}
	b := open(f, path)
	probes := Find(b).Probes
	f.Add(uint8(0), int8(0), []byte{0xeb, 0xfe})
	f.Add(uint8(9), int8(-20), []byte{0x50, 0xeb, 0xfd})
	f.Add(uint8(18), int8(-8), []byte{0xc4, 0xe3, 0xfb, 0xf0, 0xc0, 0x11, 0x62, 0xf1})
	f.Add(uint8(20), int8(0), []byte{0xf0, 0x48, 0x0f, 0xb1, 0x17, 0x48, 0x01, 0xd0, 0xff, 0xe0})
	f.Fuzz(func(t *testing.T, which uint8, shift int8, code []byte) {
		addr := probes[int(which)%len(probes)].Addr + uint64(shift)
		offset, _ := b.Offset(addr)
		code = code[:min(len(code), 256)]
		defer copy(image[offset:], slices.Clone(image[offset:][:len(code)]))
		copy(image[offset:], code)
		damaged, err := symbolize.Parse("libc.so.6", image)
		if err != nil {
			t.Fatal(err)
		}
		set := Find(damaged)
		for _, p := range append(set.Probes, Function(damaged, addr, HandlerCall)...) {
			first := damaged.Code(p.Addr, 1)
			if len(first) == 0 || first[0] == 0xf0 || len(p.Fetch) > MaxValues || slices.ContainsFunc(p.Fetch, func(f Fetch) bool { return len(f.Loads) > MaxLoads }) {
				t.Errorf("%+v on %x breaks the contract", p, first)
			}
		}
		for _, kind := range []Kind{TLSCall, HandlerCall} {
			if count(set, kind) == 0 && !slices.Contains(set.Direct, kind) {
				t.Errorf("calls of kind %d are lost without a word", kind)
			}
		}
	})
}

func BenchmarkFind(b *testing.B) {
	for _, name := range []string{"libc.so.6", "libstdc++.so.6", "libm.so.6"} {
		path := library(b, name)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				cache := symbolize.NewCache(symbolize.Options{})
				binary, err := cache.Open("", path)
				if err != nil {
					b.Fatal(err)
				}
				Find(binary)
				cache.Close()
			}
		})
	}
}
