package probe

import (
	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/insn"
	"github.com/ortrace/ortrace/tracer/internal/probe/internal/ssa"
)

// Function returns probes on the entry and the exits of one registered destructor, for a libc whose
// call sites were not found. They give the values of the kind call and of its return, except that the
// key is NoKey and its value afterwards 0. Value 5 of each is the address that the function returns
// to, which tells libc's calls from others. A function that ends in a tail call returns there.
func Function(b *symbolize.Binary, addr uint64, call Kind) []*Probe {
	f := newFinder(b)
	fn := f.code().Function(addr)
	arg := fn.Arg(0)
	vs := make(values, MaxValues)
	vs[0], vs[MaxValues-1] = fn.Pointer(addr), fn.ReturnAddress()
	r := want(call, vs...)
	switch call {
	case KeyCall:
		vs[1], r.Decode = arg, func(v *Values, _ uint64) { v[2] = NoKey }
	case TLSCall, HandlerCall:
		vs[1], vs[2], vs[3] = arg, fn.Word(arg, 0), fn.Word(arg, f.word)
	case FiniCall:
	default:
		return nil
	}
	entry := f.atEntry(fn, r)
	if entry == nil {
		return nil
	}
	// As a constant, which it is in a program with a fixed address, each function would need an eBPF recipe of its own.
	entry.Fetch[0] = Fetch{Base: Bias, Add: int64(addr)}
	// A jump to the function's own cold part cannot be told from a tail call by its target, but by the stack.
	start, end, _ := b.FunctionExtent(addr)
	leaves := func(p *ssa.Point) bool { return p.Leaves() && (p.Target < start || p.Target >= end) }
	for _, p := range fn.Within(leaves) {
		if p.Kind == insn.Return || leaves(p) {
			vs := make(values, MaxValues)
			vs[MaxValues-1] = p.ReturnAddress()
			f.place(want(call+1, vs...), []*ssa.Point{p})
		}
	}
	return f.Probes
}
