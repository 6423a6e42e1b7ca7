package ssa

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

func TestShapes(t *testing.T) {
	cache := symbolize.NewCache(symbolize.Options{})
	defer cache.Close()
	b, err := cache.Open("", fixture.Build(t, "testdata/shapes.s", "-shared"))
	if err != nil {
		t.Fatal(err)
	}
	symbol := func(name string) uint64 {
		s, _ := b.Exported(name)
		return s.Addr
	}
	call := func(t *testing.T, name string) (*Function, *Point) {
		t.Helper()
		f := New(b).Function(symbol(name))
		i := slices.IndexFunc(f.Points, func(p *Point) bool { return p.Kind == insn.Call && p.Callee != nil })
		if i < 0 {
			t.Fatal("no indirect call was reached")
		}
		return f, f.Points[i]
	}

	t.Run("instructions that the decoder lacks", func(t *testing.T) {
		f, p := call(t, "modern")
		if !slices.ContainsFunc(slices.Collect(p.Callee.Origins()), func(v *Value) bool { return v.From() == f.Plus(f.Arg(0), 8) }) {
			t.Error("the callee does not come from the argument's second word")
		}
	})
	t.Run("a pointer that has moved on", func(t *testing.T) {
		f, p := call(t, "advancing")
		got, _ := p.Recipe(p.Callee.From(), nil)
		if diff := cmp.Diff(Recipe{Base: Input, Reg: arch.RBX, Add: -16}, got); diff != "" {
			t.Errorf("the callee's slot (-want +got):\n%s", diff)
		}
		if first, _ := f.Address(f.First(p.Callee.From())); first != symbol("exported_table") {
			t.Errorf("the first slot is %#x, want %#x", first, symbol("exported_table"))
		}
	})
	t.Run("a switch", func(t *testing.T) {
		if f, p := call(t, "switched"); p.Callee.From() != f.Arg(0) {
			t.Error("the callee does not come from the argument")
		}
	})
	t.Run("failing paths", func(t *testing.T) {
		failures, ok := New(b).Function(symbol("failing")).Failures()
		if !ok || len(failures) != 2 || failures[0].OnTheWay || failures[1].OnTheWay {
			t.Errorf("got %+v, %t, want two points that a success avoids", failures, ok)
		}
	})
	t.Run("an opening ends before a loop", func(t *testing.T) {
		if points := New(b).Opening(symbol("looping")).Points; len(points) != 1 {
			t.Errorf("%d instructions, want 1", len(points))
		}
	})
}
