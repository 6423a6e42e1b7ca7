package addrspace

import (
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/trace"
)

func TestLibraryBetweenTheSegmentsOfAnother(t *testing.T) {
	cache := symbolize.NewCache(symbolize.Options{})
	defer cache.Close()
	b, err := cache.Open("", fixture.Workload(t, "handlers.c", "-fPIE", "-pie", "-Wl,-z,max-page-size=0x200000,-z,noseparate-code"))
	if err != nil {
		t.Fatal(err)
	}
	const bias, middle = 0x10000000, 0x10100000
	_, end := b.Extent()
	outer := &Image{Binary: b, Module: &trace.Module{Start: bias, End: bias + end, Bias: bias}}
	inner := &Image{Module: &trace.Module{Start: middle, End: middle + 0x1000, Bias: middle}}
	s := New(b.Arch(), func(func()) {})
	s.Load(outer)
	s.Load(inner)
	if s.Loaded(bias+b.Dynamic()) != outer || s.Loaded(middle) != inner || s.Loaded(middle+0x1000) != nil {
		t.Error("an address around the inner image belongs to the wrong one")
	}
	if s.Unload(inner); s.Image(middle) != inner {
		t.Error("the outer image took over the addresses of the unloaded one")
	}
}
