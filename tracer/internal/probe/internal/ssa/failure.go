package ssa

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/flow"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// Failure is a point from which a function is sure to return Result, provided that When holds if it is set.
type Failure struct {
	Point  *Point
	Result *Value
	When   Test
	// OnTheWay marks a point that calls which succeed pass through as well.
	OnTheWay bool
}

// Failures returns points such that every call with a result other than 0 passes through
// exactly one of them, or false if there are none such.
//
// It works backwards from the returns to the frontier at which the result becomes certain, either inside a block or
// on the way from one to the next. It leaves out the parts of that frontier where the result is certainly 0.
func (f *Function) Failures() (failures []Failure, ok bool) {
	r, ok := f.results()
	if !ok || r.atStart[f.blocks[0]] != nil {
		return nil, false
	}
	var successes []*block
	for _, b := range f.blocks {
		switch v := r.atEnd[b]; {
		case v == nil:
			for _, succ := range b.succs {
				switch v := succ.from(b, r.atStart[succ]); {
				case v == nil:
				case b.zeroTowards(succ, v, map[fact]bool{}):
					successes = append(successes, b)
				case r.onlyFailuresEnter(succ):
					if b == succ.preds[0] {
						failures = append(failures, Failure{Point: succ.points[0], Result: r.atStart[succ]})
					}
				case b.taking(succ).Value != nil:
					failures = append(failures, Failure{Point: b.last(), Result: v, When: b.taking(succ)})
				default:
					return nil, false
				}
			}
		case r.atStart[b] != nil: // The block is behind the frontier.
		case b.zeroAtEnd(v, map[fact]bool{}):
			successes = append(successes, b)
		default:
			failures = append(failures, Failure{Point: b.last(), Result: v})
		}
	}
	leadsToSuccess := flow.Reachable(successes, (*block).predecessors)
	for i := range failures {
		failures[i].OnTheWay = leadsToSuccess[failures[i].Point.block]
	}
	return failures, len(successes) > 0
}

// results has, for the start and the end of each block, the value that the function will return
// whichever way it goes on. That is nil while it is open, and absent where it never returns.
type results struct{ atStart, atEnd map[*block]*Value }

// results fails for a function that leaves by a jump, whose result is another's.
func (f *Function) results() (results, bool) {
	r := results{map[*block]*Value{}, map[*block]*Value{}}
	if slices.ContainsFunc(f.blocks, func(b *block) bool { return b.last().Kind == insn.Jump && len(b.succs) == 0 }) {
		return r, false
	}
	for changed := true; changed; {
		changed = false
		for _, b := range slices.Backward(f.blocks) {
			changed = r.update(b) || changed
		}
	}
	return r, true
}

// update takes the result at the end of b from its successors, and reports whether that has changed.
func (r results) update(b *block) bool {
	last := b.last()
	v, returns := last.Register(last.function.arch.Result), last.Kind == insn.Return
	for _, succ := range b.succs {
		if w, known := r.atStart[succ]; known {
			w = succ.from(b, w)
			if returns && w != v {
				w = nil
			}
			v, returns = w, true
		}
	}
	if !returns {
		return false
	}
	old, known := r.atEnd[b]
	// A branch on the result itself tells success from failure, so the frontier is put after it.
	testsResult := last.Kind == insn.Branch && last.test.Value == v && last.test.Const == 0
	if testsResult || known && old != v {
		v = nil
	}
	r.atEnd[b], r.atStart[b] = v, nil
	if b.startsWith(v) {
		r.atStart[b] = v
	}
	return !known || old != v
}

// onlyFailuresEnter reports whether every way into b crosses the frontier with a result that may not be 0.
func (r results) onlyFailuresEnter(b *block) bool {
	return !slices.ContainsFunc(b.preds, func(pred *block) bool {
		return r.atEnd[pred] != nil || pred.zeroTowards(b, b.from(pred, r.atStart[b]), map[fact]bool{})
	})
}

// from returns what v, a value at the start of b, is at the end of pred.
func (b *block) from(pred *block, v *Value) *Value {
	if v != nil && v.block == b {
		return v.inputs[slices.Index(b.preds, pred)]
	}
	return v
}

// startsWith reports whether v is in a register or a slot at the start of b.
func (b *block) startsWith(v *Value) bool {
	holds := func(x flow.Slot[*Value]) bool { return x.Value == v }
	return slices.Contains(b.in.Regs, v) || slices.ContainsFunc(b.in.Slots, holds)
}

// fact is the claim that a value is 0 at the end of a block. One that is being checked is assumed, to get round loops.
type fact struct {
	block *block
	value *Value
}

func (b *block) zeroTowards(succ *block, v *Value, assumed map[fact]bool) bool {
	return !b.isCaller() && (b.taking(succ) == Test{Value: v, Equal: true} || b.zeroAtEnd(v, assumed))
}

// zeroAtEnd reports whether v is 0 at the end of b, because every path there has found it so.
func (b *block) zeroAtEnd(v *Value, assumed map[fact]bool) bool {
	if k, ok := v.Const(); ok {
		return k == 0
	}
	if assumed[fact{b, v}] {
		return true
	}
	assumed[fact{b, v}] = true
	inDoubt := func(pred *block) bool { return !pred.zeroTowards(b, b.from(pred, v), assumed) }
	return b.startsWith(v) && !slices.ContainsFunc(b.preds, inDoubt)
}
