package debuginfo

import "testing"

func TestExtentsIgnoreDiscardedCodeAndFindTheInnermost(t *testing.T) {
	var x extents
	x.add(0, 0x5000, 1) // discarded by the linker
	x.add(0x1000, 0x2000, 2)
	x.add(0x1100, 0x1200, 4)
	x.add(0x1100, 0x1200, 3)
	x.sorted()
	for addr, want := range map[uint64]uint64{0xfff: 0, 0x1000: 2, 0x11ff: 3, 0x1200: 2, 0x2000: 0} {
		if got, _ := x.find(addr); got != want {
			t.Errorf("find(%#x) = %d, want %d", addr, got, want)
		}
	}
}

func TestCircularReferenceEnds(t *testing.T) {
	u := &unit{
		data:          []byte{1, 0},
		abbreviations: []abbreviation{{code: 1, fields: []field{{attr: attrOrigin, form: formRef1}}}},
	}
	if name := u.entryAt(0).functionName(); name != "" {
		t.Errorf("an entry that is its own origin is named %q", name)
	}
}
