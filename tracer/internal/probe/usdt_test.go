package probe

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/symbolize/arch"
)

func TestMarkersOfOurRuntime(t *testing.T) {
	b := open(t, fixture.Build(t, fixture.Path("runtime", "internal", "core", "marker.c"), "-shared", "-fPIC", "-s"))
	set := Find(b)
	if len(set.Probes) != len(ownRuntime.markers) || len(set.Missing) > 0 {
		t.Fatalf("probes %v, missing %q", summary(set), set.Missing)
	}
	for _, p := range set.Probes {
		if !slices.Equal(b.Code(p.Addr, 1), []byte{0x90}) || len(p.Fetch) != 3 || !p.Object.Marked {
			t.Errorf("%s: %+v is not on a nop with three arguments", p.Object.API, p)
		}
	}
}

func FuzzNotes(f *testing.F) {
	const texts = "ortrace\x00env_create\x008@%rsi 8@%rdx\x00"
	whole, _ := binary.Append(nil, binary.LittleEndian, []uint32{8, uint32(24 + len(texts)), 3})
	whole, _ = binary.Append(append(whole, "stapsdt\x00"...), binary.LittleEndian, []uint64{0x1000, 0x2000, 0})
	whole = append(whole, texts...)
	if got, want := parseNotes(whole, 8), (note{0x1000, 0x2000, "ortrace", "env_create", "8@%rsi 8@%rdx"}); !slices.Equal(got, []note{want}) {
		f.Fatalf("got %+v, want %+v", got, want)
	}
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, a := range []*arch.Arch{arch.AMD64, arch.I386} {
			for _, n := range parseNotes(data, a.WordSize) {
				fetches, _ := n.fetches(a)
				if len(fetches) > MaxValues || slices.ContainsFunc(fetches, func(f Fetch) bool { return f.Reg >= arch.MaxRegs }) {
					t.Errorf("%q gives %v", n.arguments, fetches)
				}
			}
		}
	})
}
