//go:build linux

package symbolize

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// exercise asks a binary everything, and checks what must hold however damaged it is.
func exercise(t *testing.T, b *Binary) {
	b.Soname()
	b.Needed()
	b.Interp()
	_ = slices.Collect(b.Imports())
	b.FunctionsNamed("step")
	b.Lookup("hidden_step")
	b.ExportedVersions("reset")
	b.TLSVariable(0)
	for _, s := range b.Segments()[:min(len(b.Segments()), 4)] {
		for addr := s.Addr; addr-s.Addr < min(s.Size, 4096); addr += 12 {
			b.Frames(addr)
			b.Relocation(addr)
			if f, ok := b.Function(addr); ok && addr != f.Addr && addr-f.Addr >= f.Size {
				t.Fatalf("%#x is outside its function %+v", addr, f)
			}
			if v, ok := b.Variable(addr); ok && addr-v.Addr >= v.Size {
				t.Fatalf("%#x is outside its variable %+v", addr, v)
			}
		}
	}
}

func fuzzSeeds(tb testing.TB) (seeds [][]byte) {
	for _, flags := range []string{"-gdwarf-5 -O3 -Dnoinline=used", "-gdwarf-4 -Wl,--hash-style=sysv", "-gz"} {
		seeds = append(seeds, read(tb, buildPlugin(tb, strings.Fields(flags+" -Wl,-z,noseparate-code,-z,norelro")...)))
	}
	return seeds
}

// FuzzBinary covers the readers of ELF, notes, symbols, relocations and DWARF.
func FuzzBinary(f *testing.F) {
	for _, seed := range fuzzSeeds(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, image []byte) {
		if b, err := Parse("fuzzed", image); err == nil {
			exercise(t, b)
		}
	})
}

func TestRandomDamage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, seed := range fuzzSeeds(t) {
		for range 1000 {
			image := slices.Clone(seed)
			for range 1 + random.IntN(40) {
				image[random.IntN(len(image))] = []byte{0, 0xff, byte(random.Uint32())}[random.IntN(3)]
			}
			if b, err := Parse("damaged", image); err == nil {
				exercise(t, b)
			}
		}
	}
}

func TestDamagedSectionCostsOnlyItsOwnAnswers(t *testing.T) {
	whole := open(t, buildPlugin(t))
	addr := address(t, whole, "hidden_step") + 1
	for section, want := range map[string]string{
		".debug_info":    "hidden_step .:0",
		".debug_abbrev":  "hidden_step .:0",
		".debug_line":    "hidden_step .:0",
		".debug_aranges": hiddenFrames,
		".symtab":        hiddenFrames,
		".eh_frame_hdr":  hiddenFrames,
	} {
		image, s := read(t, whole.Path()), whole.image.Section(section)
		copy(image[s.Offset:], strings.Repeat("\xfe", int(s.Size)))
		b, err := Parse(section, image)
		if err != nil {
			t.Fatal(err)
		}
		if _, _, ok := b.Table().Extent(addr); !ok || describe(b.Frames(addr)) != want {
			t.Errorf("without %s: frames %q, want %q; unwinds: %v", section, describe(b.Frames(addr)), want, ok)
		}
	}
}
