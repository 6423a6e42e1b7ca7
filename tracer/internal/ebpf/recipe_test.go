package ebpf

import (
	"testing"

	"github.com/ortrace/ortrace/bpf"
	"github.com/ortrace/ortrace/internal/fixture"
)

func TestRecipesOfUnloadedLibrariesMakeRoom(t *testing.T) {
	fixture.NeedRoot(t)
	b, err := New()
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	table := b.kernel.objects.Maps["recipes"]
	tail, _ := b.kernel.intern(bpf.RawRecipe{Values: 1})
	head, _ := b.kernel.intern(bpf.RawRecipe{Next: tail})
	b.points[1] = &point{recipe: head}
	for i := range 3 * table.MaxEntries() {
		b.makeRoom(1)
		if _, err := b.kernel.intern(bpf.RawRecipe{Saving: bpf.RawFetch{Add: int64(i)}}); err != nil {
			t.Fatal(err)
		}
	}
	for id, want := range map[uint32]bpf.RawRecipe{head: {Next: tail}, tail: {Values: 1}} {
		var got bpf.RawRecipe
		if err := table.Lookup(id, &got); err != nil || got != want {
			t.Errorf("recipe %d, which is in use, has become %+v: %v", id, got, err)
		}
	}
}
