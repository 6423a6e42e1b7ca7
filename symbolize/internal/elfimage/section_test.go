//go:build linux

package elfimage

import (
	"bytes"
	"debug/elf"
	"os"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

func TestSectionsReadInPiecesMatchTheStandardLibrary(t *testing.T) {
	file, err := os.Open(fixture.Build(t, "../../testdata/shop.cc", "-gz"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	info, _ := file.Stat()
	m, err := Open(file, info, false)
	if err != nil {
		t.Fatal(err)
	}
	oracle, _ := elf.NewFile(file)
	for _, name := range []string{".text", ".strtab", ".debug_info"} {
		want, _ := oracle.Section(name).Data()
		s := m.Section(name)
		got := bytes.Clone(s.Read(0, 1))
		if len(s.data) >= len(want) {
			t.Errorf("reading one byte of %s loaded all %d", name, len(want))
		}
		for piece := got; len(piece) > 0; got = append(got, piece...) {
			piece = s.Read(uint64(len(got)), 777)
		}
		if !bytes.Equal(got, want) || !bytes.Equal(s.Data(), want) {
			t.Errorf("%s: %d bytes differ from the %d expected", name, len(got), len(want))
		}
	}
}
