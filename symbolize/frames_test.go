//go:build linux

package symbolize

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

func describe(frames []Frame) string {
	var parts []string
	for _, f := range frames {
		parts = append(parts, fmt.Sprintf("%s %s:%d", f.Function, filepath.Base(f.File), f.Line))
	}
	return strings.Join(parts, ", ")
}

func checkShop(t *testing.T, b *Binary) {
	t.Helper()
	frames := b.Frames(address(t, b, "marker"))
	const want = "shop::Shelf<int>::add shop.cc:14, shop::(anonymous namespace)::restock shop.cc:31, shop::Till::open shop.cc:37"
	if got := describe(frames); got != want {
		t.Fatalf("frames = %s\nwant     %s", got, want)
	}
	if source, _ := filepath.Abs("testdata/shop.cc"); frames[0].File != source {
		t.Errorf("file = %s, want %s", frames[0].File, source)
	}
	for symbol, want := range map[string]string{
		"_ZN4shop4tillE":                `^shop::till shop::Till shop.cc:24$`,
		"_ZN4shop6drawerE":              `^shop::drawer shop::Till shop.cc:25$`,
		"_ZN4shop5namesE":               `^shop::names const char\*\[3\]\[2\] shop.cc:26$`,
		"_ZN4shop5ShelfIiE5countE":      `^shop::Shelf<int>::count int shop.cc:1[28]$`,
		"_ZZN4shop4Till4openEvE6ledger": `^shop::Till::open::ledger std::map<.*> shop.cc:36$`,
	} {
		s, ok := b.Lookup(symbol)
		if !ok {
			s, _ = b.Lookup(symbol + "B5cxx11") // clang adds the ABI tag of std::string
		}
		find := b.Variable
		if s.Kind == TLS {
			find = b.TLSVariable
		}
		v, _ := find(s.Addr + s.Size - 1)
		if got := fmt.Sprintf("%s %s %s:%d", v.Name, v.Type, filepath.Base(v.File), v.Line); !regexp.MustCompile(want).MatchString(got) || v.Addr != s.Addr {
			t.Errorf("%s = %s at %#x, want %s at %#x", symbol, got, v.Addr, want, s.Addr)
		}
	}
}

func TestCompilersAndFormats(t *testing.T) {
	for _, command := range []string{
		"g++ -gdwarf-4 -gz=zlib-gnu", "g++ -gdwarf-5 -gdwarf64 -gz", "g++ -m32 -gz", "g++ -flto",
		"clang++ -gdwarf-4", "clang++ -gdwarf-5 -ffunction-sections -Wl,--gc-sections",
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			words := strings.Fields(command)
			if slices.Contains(words, "-m32") {
				fixture.NeedM32(t)
			}
			flags := words[1:]
			if slices.Contains(words, "-flto") {
				flags = append(flags, "-rdynamic") // keeps the variables
			}
			checkShop(t, open(t, fixture.BuildWith(t, words[0], "testdata/shop.cc", flags...)))
		})
	}
}

func TestRewrittenDWARF(t *testing.T) {
	t.Parallel()
	original := read(t, fixture.BuildWith(t, "g++", "testdata/shop.cc"))
	t.Run("zstd", func(t *testing.T) {
		objcopy, path := fixture.Need(t, "objcopy"), filepath.Join(t.TempDir(), "shop")
		if !strings.Contains(fixture.Run(t, objcopy, "--help"), "zstd") {
			fixture.Missing(t, "objcopy cannot write zstd: install binutils 2.40")
		}
		write(t, path, original)
		fixture.Run(t, objcopy, "--compress-debug-sections=zstd", path)
		checkShop(t, open(t, path))
	})
	for _, flags := range []string{"", "-5"} {
		t.Run("dwz"+flags, func(t *testing.T) {
			dir := t.TempDir()
			write(t, dir+"/a", original)
			write(t, dir+"/b", original)
			args := append(strings.Fields(flags), "-m", dir+"/common", "-M", "common", dir+"/a", dir+"/b")
			fixture.Run(t, fixture.Need(t, "dwz"), args...)
			checkShop(t, open(t, dir+"/a"))
		})
	}
}

func TestRust(t *testing.T) {
	t.Parallel()
	for _, mangling := range [][]string{nil, {"-Csymbol-mangling-version=v0"}} {
		path := filepath.Join(t.TempDir(), "shop")
		fixture.Run(t, fixture.Need(t, "rustc"), append(mangling, "-g", "-O", "-Clink-arg=-Wl,--export-dynamic", "-o", path, "testdata/shop.rs")...)
		b := open(t, path)
		if got, want := describe(b.Frames(address(t, b, "marker"))), "shop::till::ring shop.rs:8, shop::till::open shop.rs:13"; got != want {
			t.Errorf("frames = %s, want %s", got, want)
		}
		var cents Variable
		for _, span := range b.objects().spans {
			if v, _ := b.VariableSymbol(span.start); v.Name == "shop::till::CENTS" {
				cents, _ = b.Variable(span.start)
			}
		}
		if cents.Name != "shop::till::CENTS" || !strings.HasSuffix(cents.Type, "::Mutex<u64>") || cents.Line != 4 {
			t.Errorf("CENTS = %+v", cents)
		}
		if !slices.ContainsFunc(b.tlsObjects().spans, func(span symbolSpan) bool {
			v, _ := b.TLSVariable(span.start)
			return v.Name == "shop::RECEIPT" && strings.Contains(v.Type, "String")
		}) {
			t.Error("no thread-local String is named shop::RECEIPT")
		}
	}
}

func TestDemangle(t *testing.T) {
	for name, want := range map[string]string{
		"_RNvNCNKNvNtNtCsjrHSEGnQ3l9_3std6thread9spawnhook11SPAWN_HOOKS0023___RUST_STD_INTERNAL_VAL": "std::thread::spawnhook::SPAWN_HOOKS::{K#0}::{closure#0}::__RUST_STD_INTERNAL_VAL",
		"_RINvCs1_1t3runNCNCNvB2_4main00NvB2_4pumpNvBs_4nextE":                                       "t::run::<t::main::{closure#0}::{closure#0}, t::pump, t::pump::next>",
		"_ZN4shop4Till4openEv.cold":                         "shop::Till::open",
		"_ZN4shop5ShelfIiE3addEi.isra.0.constprop.1":        "shop::Shelf<int>::add",
		"_ZSt3maxIiERKT_S2_S2_":                             "std::max<int>",
		"_ZN4shop4TillD2Ev":                                 "shop::Till::~Till",
		"_ZN4shop4Till4nameB5cxx11Ev":                       "shop::Till::name",
		"_ZZN4shop4Till4openEvE6ledger":                     "shop::Till::open::ledger",
		"_ZZ4mainENKUliE_clEi":                              "main::{lambda(int)#1}::operator()",
		"_ZN4shop4till4open17h9f3a51c7e2b4d680E":            "shop::till::open",
		"_ZN4shop4till4open17h9f3a51c7e2b4d680E.llvm.12345": "shop::till::open",
		"_RNvNtCs1234_4shop4till4open":                      "shop::till::open",
		"release.part.0":                                    "release",
		"calls.1":                                           "calls",
		"_GLOBAL__sub_I_shop.cc":                            "_GLOBAL__sub_I_shop.cc",
		"_ZN9cut":                                           "_ZN9cut",
		"_ZZZ4mainENKUlvE_clEvE1x":                          "main::{lambda()#1}::operator()::x",
	} {
		if got := Demangle(name); got != want {
			t.Errorf("Demangle(%s) = %s, want %s", name, got, want)
		}
	}
}

// TestAgainstAddr2line compares the file and line of every frame, and the name
// of every function that has a mangled one, at each third byte of the code.
func TestAgainstAddr2line(t *testing.T) {
	t.Parallel()
	path := fixture.BuildWith(t, "g++", "testdata/shop.cc", "-gdwarf-4")
	b := open(t, path)
	var addrs []uint64
	args := []string{"-a", "-f", "-i", "-e", path}
	start, text, _ := b.Section(".text")
	for addr := start; addr < start+uint64(len(text)); addr += 3 {
		if s, _ := b.Function(addr); strings.HasPrefix(s.Name, "_Z") || s.Name == "main" {
			addrs, args = append(addrs, addr), append(args, fmt.Sprintf("%#x", addr))
		}
	}
	answers := strings.Split("\n"+fixture.Run(t, fixture.Need(t, "addr2line"), args...), "\n0x")[1:]
	if len(answers) != len(addrs) || len(addrs) < 500 {
		t.Fatalf("%d answers for %d addresses", len(answers), len(addrs))
	}
	var group sync.WaitGroup
	for i, addr := range addrs {
		group.Go(func() {
			lines := strings.Split(strings.TrimSpace(answers[i]), "\n")[1:]
			frames := b.Frames(addr)
			agree := len(lines) == 2*len(frames)
			for j := 0; agree && j < len(frames); j++ {
				place, _, _ := strings.Cut(lines[2*j+1], " (discriminator")
				agree = filepath.Clean(place) == fmt.Sprintf("%s:%d", frames[j].File, frames[j].Line)
				// For an inlined function with no mangled name, addr2line gives the enclosing symbol's.
				if name := Demangle(lines[2*j]); name != lines[2*j] && (j == len(frames)-1 || name != b.Name(addr)) {
					agree = agree && name == frames[j].Function
				}
			}
			if !agree {
				t.Errorf("%#x: %s\naddr2line: %q", addr, describe(frames), lines)
			}
		})
	}
	group.Wait()
	t.Logf("compared %d addresses", len(addrs))
}
