package probe

import (
	"math/bits"

	"github.com/ortrace/ortrace/tracer/internal/probe/internal/ssa"
)

// Every thread that ends goes through libc's loops over its key and thread_local destructors, so
// their probes are most of what tracing costs. Where a loop has the usual shape it gets cheaper
// ones than a pair around the call. Each function here adds all of its probes, or none.

// keyLoop lets each call of a key destructor stand for the return of the one before, and probes
// the last return where a round ends. In between, libc only looks for the next key that is set.
func (f *finder) keyLoop(s site, call request) bool {
	exits, before := s.call.LoopExits(), len(f.Probes)
	if len(exits) == 0 {
		return false
	}
	value := Fetch{Base: Saved, Slot: valueSlot, Loads: []int64{0}}
	// The probe may be on the branch that skips a key without a destructor. Such a hit ends the call before it too.
	probes := []*Probe{f.atCall(s.call, call.saves(valueSlot, s.object.From()))}
	for _, exit := range exits {
		probes = append(probes, f.place(want(KeyReturn).once(valueSlot), []*ssa.Point{exit}))
	}
	for _, probe := range probes {
		if probe == nil {
			f.Probes = f.Probes[:before]
			return false
		}
		probe.Fetch = append(probe.Fetch, value)
	}
	return true
}

// tlsLoop probes the calls of thread_local destructors where glibc steps to the next entry of its
// list, as no instruction between there and the call is a cheap one. The function is still mangled then.
func (f *finder) tlsLoop(s site) bool {
	fn, before := s.call.Function(), len(f.Probes)
	first, next, walks := s.call.ListWalk(s.slot)
	word, rotation, guard, mangled := s.call.Callee.Demangled()
	if !walks || !mangled {
		return false
	}
	fromEntry := word.From() == s.slot && s.object.From() == fn.Plus(s.slot, f.word)
	if !fromEntry || guard.From() == nil {
		return false
	}
	wide := f.word == 8
	demangle := func(v *Values, _ uint64) {
		switch {
		case v[0] == 0:
		case wide:
			v[0] = bits.RotateLeft64(v[0], -int(rotation)) ^ v[4]
		default:
			v[0] = uint64(bits.RotateLeft32(uint32(v[0]), -int(rotation))) ^ v[4]
		}
		v[4] = 0
	}
	call := func(step ssa.Step) *request {
		object := fn.Word(step.Node, f.word)
		return want(TLSCall, fn.Word(step.Node, 0), object, fn.Word(object, 0), fn.Word(object, f.word), fn.Word(guard.From(), 0)).decoded(demangle)
	}
	add := func(step ssa.Step, r *request) bool {
		r.Only = Uprobe
		return f.place(r, []*ssa.Point{step.Point}) != nil
	}
	if add(first, call(first)) && add(next, want(TLSReturn)) && add(next, call(next)) {
		return true
	}
	f.Probes = f.Probes[:before]
	return false
}
