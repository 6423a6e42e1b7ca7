package flow

import "slices"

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
// It works backwards from the returns to the frontier at which the result becomes
// certain, and leaves out the parts of that frontier where the result is certainly 0.
func (f *Function) Failures() (failures []Failure, ok bool) {
	atStart, atEnd, ok := f.results()
	if !ok || atStart[f.blocks[0]] != nil {
		return nil, false
	}
	var successes []*block
	for _, b := range f.blocks {
		if v := atEnd[b]; v != nil {
			if atStart[b] == nil && !b.zeroAtEnd(v, map[fact]bool{}) {
				failures = append(failures, Failure{Point: b.last(), Result: v})
			} else if atStart[b] == nil {
				successes = append(successes, b)
			}
			continue
		}
		for _, succ := range b.succs {
			if atStart[succ] == nil {
				continue
			}
			switch v := succ.from(b, atStart[succ]); {
			case b.zeroTowards(succ, v, map[fact]bool{}):
				successes = append(successes, b)
			case !slices.ContainsFunc(succ.preds, func(pred *block) bool {
				return atEnd[pred] != nil || pred.zeroTowards(succ, succ.from(pred, atStart[succ]), map[fact]bool{})
			}):
				if b == succ.preds[0] {
					failures = append(failures, Failure{Point: succ.points[0], Result: atStart[succ]})
				}
			case b.taking(succ).Value != nil:
				failures = append(failures, Failure{Point: b.last(), Result: v, When: b.taking(succ)})
			default:
				return nil, false
			}
		}
	}
	leadsToSuccess := map[*block]bool{}
	for work := successes; len(work) > 0; work = work[1:] {
		if b := work[0]; !leadsToSuccess[b] {
			leadsToSuccess[b], work = true, append(work, b.preds...)
		}
	}
	for i := range failures {
		failures[i].OnTheWay = leadsToSuccess[failures[i].Point.block]
	}
	return failures, len(successes) > 0
}

// results returns, for the start and the end of each block, the value that the function will
// return whichever way it goes on. That is nil while it is open, and absent where it never returns.
func (f *Function) results() (atStart, atEnd map[*block]*Value, ok bool) {
	atStart, atEnd = map[*block]*Value{}, map[*block]*Value{}
	for changed := true; changed; {
		changed = false
		for _, b := range slices.Backward(f.blocks) {
			last := b.last()
			if last.Kind == Jump && len(b.succs) == 0 {
				return nil, nil, false
			}
			v, returns := last.Register(f.code.arch.Result), last.Kind == Return
			for _, succ := range b.succs {
				if w, known := atStart[succ]; known {
					if w = succ.from(b, w); returns && w != v {
						w = nil
					}
					v, returns = w, true
				}
			}
			if !returns {
				continue
			}
			// A branch on the result itself tells success from failure.
			old, known := atEnd[b]
			if last.Kind == Branch && last.test.Value == v && last.test.Const == 0 || known && old != v {
				v = nil
			}
			changed = changed || !known || old != v
			if atEnd[b], atStart[b] = v, nil; v != nil && b.in.holds(v) {
				atStart[b] = v
			}
		}
	}
	return atStart, atEnd, true
}

// from returns what v, a value at the start of b, is at the end of pred.
func (b *block) from(pred *block, v *Value) *Value {
	if v != nil && v.op == Merge && v.block == b {
		return v.inputs[slices.Index(b.preds, pred)]
	}
	return v
}

func (s *state) holds(v *Value) bool {
	for _, w := range s.places() {
		if v == w {
			return true
		}
	}
	return false
}

func (b *block) zeroTowards(succ *block, v *Value, seen map[fact]bool) bool {
	return b.order >= 0 && (b.taking(succ) == Test{Value: v, Equal: true} || b.zeroAtEnd(v, seen))
}

// zeroAtEnd reports whether v is 0 at the end of b, because every path there has found it so.
func (b *block) zeroAtEnd(v *Value, seen map[fact]bool) bool {
	if k, ok := v.Const(); ok {
		return k == 0
	}
	if seen[fact{b, v}] {
		return true
	}
	seen[fact{b, v}] = true
	return b.in.holds(v) && !slices.ContainsFunc(b.preds, func(pred *block) bool { return !pred.zeroTowards(b, b.from(pred, v), seen) })
}

type fact struct {
	block *block
	value *Value
}

// ResultOf returns the function whose result v is, if it is one.
func (v *Value) ResultOf() (callee uint64, ok bool) { return uint64(v.k), v.op == Result }
