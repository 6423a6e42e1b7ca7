//go:build linux

package symbolize

import (
	"debug/elf"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

func buildPlugin(tb testing.TB, flags ...string) string {
	tb.Helper()
	if slices.Contains(flags, "-m32") {
		fixture.NeedM32(tb)
	}
	common := []string{"-shared", "-fPIC", "-Wl,--build-id,-soname,libplugin.so.1,--version-script=testdata/plugin.map"}
	return fixture.Build(tb, "testdata/plugin.c", append(common, flags...)...)
}

func openWith(tb testing.TB, options Options, root, path string) *Binary {
	tb.Helper()
	cache := NewCache(options)
	tb.Cleanup(cache.Close)
	b, err := cache.Open(root, path)
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

func open(tb testing.TB, path string) *Binary {
	tb.Helper()
	return openWith(tb, Options{}, "", path)
}

func address(tb testing.TB, b *Binary, name string) uint64 {
	tb.Helper()
	s, ok := b.Lookup(name)
	if !ok {
		tb.Fatalf("%s has no symbol %s", b.Path(), name)
	}
	return s.Addr
}

func read(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func write(tb testing.TB, path string, data []byte) {
	tb.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
		tb.Fatal(err)
	}
}

func systemLibrary(tb testing.TB, name string) string {
	tb.Helper()
	return filepath.Clean(strings.TrimSpace(fixture.Run(tb, fixture.Need(tb, "c++"), "-print-file-name="+name)))
}

func TestDynamicSymbolsAndRelocations(t *testing.T) {
	for _, flags := range []string{"-m64", "-m32", "-Wl,--hash-style=sysv", "-Wl,-z,pack-relative-relocs", "-m32 -Wl,-z,pack-relative-relocs"} {
		t.Run(flags, func(t *testing.T) {
			path := buildPlugin(t, strings.Fields(flags)...)
			whole := open(t, path)
			// The loader needs no section headers, so neither does any of this.
			data := read(t, path)
			clear(data[24+2*whole.arch.WordSize:][:whole.arch.WordSize])
			b, err := Parse("plugin", data)
			if err != nil {
				t.Fatal(err)
			}
			if b.Soname() != "libplugin.so.1" || !slices.Contains(b.Needed(), "libc.so.6") || len(b.BuildID()) != 40 {
				t.Errorf("soname %q, needed %q, build id %q", b.Soname(), b.Needed(), b.BuildID())
			}
			if imports := slices.Collect(b.Imports()); !slices.Contains(imports, "puts") || slices.Contains(imports, "step") {
				t.Error("of puts, uts and step, only puts is imported")
			}
			if s, ok := b.Exported("puts"); ok {
				t.Errorf("an import is exported: %+v", s)
			}
			if s, _ := b.Exported("reset"); s.Addr != address(t, b, "new_reset") || len(b.ExportedVersions("reset")) != 2 {
				t.Errorf("reset = %+v of %+v, want the newer of two versions", s, b.ExportedVersions("reset"))
			}
			if got := b.Name(address(t, b, "__step_impl") + 1); got != "step" {
				t.Errorf("Name = %q, want the public alias step", got)
			}
			if size, _ := b.TLS(); size != uint64(2*b.arch.WordSize) {
				t.Errorf("TLS size = %d, want two words", size)
			}
			for slot, want := range map[string]Relocation{
				"counter_address": {Kind: Address, Symbol: "counter", Value: address(t, b, "counter"), Defined: true, Addend: 4},
				"secret_address":  {Kind: Relative, Addend: int64(address(t, whole, "secret"))},
			} {
				want.Addr = address(t, b, slot)
				if got, _ := b.Relocation(want.Addr); got != want {
					t.Errorf("relocation of %s = %+v, want %+v", slot, got, want)
				}
			}
			if r, ok := b.Relocation(address(t, b, "counter")); ok {
				t.Errorf("a plain int is relocated: %+v", r)
			}
			seen := map[Relocation]bool{}
			for addr, end := b.Extent(); addr < end; addr += 4 {
				r, _ := b.Relocation(addr)
				seen[Relocation{Kind: r.Kind, Symbol: r.Symbol}] = true
			}
			for kind, name := range map[RelocKind]string{JumpSlot: "puts", TLSModule: "per_thread", TLSOffset: "per_thread"} {
				if !seen[Relocation{Kind: kind, Symbol: name}] {
					t.Errorf("no relocation of kind %d for %s in %v", kind, name, seen)
				}
			}
		})
	}
}

func TestEveryExportOfLibc(t *testing.T) {
	path := systemLibrary(t, "libc.so.6")
	b := open(t, path)
	oracle, err := elf.NewFile(b.File())
	if err != nil {
		t.Fatal(err)
	}
	symbols, err := oracle.DynamicSymbols()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range symbols {
		found := slices.ContainsFunc(b.ExportedVersions(want.Name), func(s Symbol) bool { return s.Addr == want.Value && s.Size == want.Size })
		if found != (want.Section != elf.SHN_UNDEF) {
			t.Errorf("%s in section %v: found = %v", want.Name, want.Section, found)
		}
	}
	for _, name := range []string{"exit", "_exit", "free", "raise", "__cxa_finalize", "nanosleep"} {
		if got := b.Frames(address(t, b, name)); got[len(got)-1].Function != name {
			t.Errorf("frames of %s = %v", name, got)
		}
	}
}

func TestStrippedFunctionTakesNoNeighboursName(t *testing.T) {
	path := buildPlugin(t)
	whole := open(t, path)
	want, _ := whole.Lookup("hidden_step")
	if got := whole.Name(address(t, whole, "__do_global_dtors_aux") + 9); got != "__do_global_dtors_aux" {
		t.Errorf("a symbol with no size names %q", got)
	}
	fixture.Run(t, fixture.Need(t, "strip"), path)
	b := open(t, path)
	if got, _ := b.Function(want.Addr + 1); got != (Symbol{Addr: want.Addr, Size: want.Size, Kind: Func}) {
		t.Errorf("Function = %+v, want the extent of %+v and no name", got, want)
	}
	for addr, end := b.Extent(); addr < end; addr++ {
		if s, _ := b.Function(addr); s.Name != "" {
			if truth, _ := whole.Function(addr); truth.Addr != s.Addr {
				t.Fatalf("%#x is named %s, but is in %+v", addr, s.Name, truth)
			}
		}
	}
}

func TestFileChangesUnderneath(t *testing.T) {
	small, large := read(t, buildPlugin(t)), read(t, buildPlugin(t, "-DPADDING=5000000"))
	renamed := func(data []byte) []byte {
		return []byte(strings.ReplaceAll(string(data), "hidden_step", "wrong_name!") + "\x00")
	}
	for _, c := range []struct {
		name   string
		data   []byte
		change func(path string) error
		want   string
	}{
		{"small overwritten", small, func(path string) error { return os.WriteFile(path, renamed(small), 0o644) }, "hidden_step"},
		{"large deleted", large, os.Remove, "hidden_step"},
		{"large overwritten", large, func(path string) error { return os.WriteFile(path, renamed(large), 0o644) }, ""},
		{"large truncated", large, func(path string) error { return os.Truncate(path, 0) }, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "plugin.so")
			write(t, path, c.data)
			addr := address(t, open(t, path), "hidden_step")
			b := open(t, path)
			if err := c.change(path); err != nil {
				t.Fatal(err)
			}
			// What was read before the change may still give the right name.
			if got := b.Name(addr); got != c.want && got != "hidden_step" {
				t.Errorf("Name = %q, want %q", got, c.want)
			}
		})
	}
}

func TestCacheTellsVersionsApart(t *testing.T) {
	path, other := buildPlugin(t), read(t, buildPlugin(t, "-Wl,--build-id=0x"+strings.Repeat("ab", 20)))
	cache := NewCache(Options{})
	defer cache.Close()
	first, _ := cache.Open("", path)
	if again, _ := cache.OpenAs("", "/elsewhere", path); first == nil || again != first {
		t.Fatal("one file gave two binaries")
	}
	write(t, path, other)
	if err := os.Chtimes(path, first.info.ModTime(), first.info.ModTime()); err != nil {
		t.Fatal(err)
	}
	if second, _ := cache.Open("", path); second.BuildID() == first.BuildID() {
		t.Error("a copy that kept the size and the time gave the old binary")
	}
}

func TestOpenNamesTheCause(t *testing.T) {
	dir := t.TempDir()
	riscv := read(t, buildPlugin(t))
	riscv[18] = byte(elf.EM_RISCV)
	for name, data := range map[string][]byte{"script": []byte("#!/bin/sh\necho hello world\n"), "empty": nil, "cut": riscv[:30], "riscv": riscv} {
		write(t, filepath.Join(dir, name), data)
	}
	if err := syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600); err != nil {
		t.Fatal(err)
	}
	cache := NewCache(Options{})
	defer cache.Close()
	for name, want := range map[string]string{
		"script": "not an ELF", "empty": "not an ELF", "cut": "cut short", "riscv": "EM_RISCV", "fifo": "not a regular", "absent": "no such file",
	} {
		if _, err := cache.Open("", filepath.Join(dir, name)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", name, err, want)
		}
	}
}

func BenchmarkCold(b *testing.B) {
	path := systemLibrary(b, "libc.so.6")
	create := address(b, open(b, path), "pthread_create")
	for _, c := range []struct {
		name string
		ask  func(*Binary)
	}{
		{"Open", func(*Binary) {}},
		{"Exported", func(libc *Binary) { libc.Exported("exit") }},
		{"FunctionExtent", func(libc *Binary) { libc.FunctionExtent(create) }},
		{"Name", func(libc *Binary) { libc.Name(create) }},
		{"Frames", func(libc *Binary) { libc.Frames(create) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				cache := NewCache(Options{})
				libc, err := cache.Open("", path)
				if err != nil {
					b.Fatal(err)
				}
				c.ask(libc)
				cache.Close()
			}
		})
	}
}
