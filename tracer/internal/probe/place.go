package probe

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/symbolize/insn"
	"github.com/ortrace/ortrace/tracer/internal/probe/internal/ssa"
)

// The slots.
const (
	// keySlot holds the address that pthread_key_create is to fill in.
	keySlot = TeardownSlot + 1 + iota
	// valueSlot holds the address of the key's value while its destructor runs.
	valueSlot
	// objectSlot holds the address that an object's creation is to fill in, and is 1 during a release.
	objectSlot
	// callSlot is not 0 from a call until its return, where other paths lead to the same place.
	callSlot
	// localSlot is the callSlot of thread_local destructors.
	localSlot
	// bufferSlot holds the buffer that a watched function of libc is to fill. None of those creates a key.
	bufferSlot = keySlot
)

// values is what a probe is to fetch.
type values = []*ssa.Value

// request is a probe that has yet to be given an address.
type request struct {
	Probe
	// values lists what to fetch. Those from optional on are 0 where they are out of reach, and so is nil.
	values   values
	optional int
	text     *ssa.Value
	saving   *ssa.Value
}

func want(kind Kind, vs ...*ssa.Value) *request {
	return &request{Probe: Probe{Kind: kind}, values: vs, optional: len(vs)}
}

func (r *request) ifPossible(vs ...*ssa.Value) *request {
	r.values = append(r.values, vs...)
	return r
}

func (r *request) withStack() *request {
	r.Stack = true
	return r
}

func (r *request) decoded(decode func(*Values, uint64)) *request {
	r.Decode = decode
	return r
}

func (r *request) saves(slot Slot, v *ssa.Value) *request {
	r.Save, r.saving = slot, v
	return r
}

// once makes the probe fire only after another has filled a slot, which it empties.
func (r *request) once(slot Slot) *request {
	r.Guard, r.Save = slot, slot
	return r
}

var bases = map[ssa.Op]Base{ssa.Sum: Zero, ssa.Input: Register, ssa.Bias: Bias, ssa.ThreadPointer: ThreadPointer}

// at returns the probe for one point, or nil, and the number of values that it does without.
func (r *request) at(p *ssa.Point, ahead []*ssa.Point) (probe *Probe, lacking int) {
	fetch := func(v *ssa.Value) (Fetch, bool) {
		if v == nil {
			return Fetch{}, true
		}
		recipe, ok := p.Recipe(v, ahead)
		if !ok || len(recipe.Loads) > MaxLoads {
			return Fetch{}, false
		}
		return Fetch{Base: bases[recipe.Base], Reg: recipe.Reg, Index: recipe.Index, Scale: recipe.Scale, Loads: recipe.Loads, Add: recipe.Add}, true
	}
	probe = new(r.Probe)
	probe.Addr = p.Addr
	usable := !p.Unsafe
	for i, v := range r.values {
		got, ok := fetch(v)
		if !ok {
			usable = usable && i >= r.optional
			lacking++
		}
		probe.Fetch = append(probe.Fetch, got)
	}
	if r.text != nil {
		text, ok := fetch(r.text)
		probe.Text, usable = &text, usable && ok
	}
	if r.saving != nil {
		saving, ok := fetch(r.saving)
		probe.Saving, usable = saving, usable && ok
	}
	if !usable {
		return nil, 0
	}
	return probe, lacking
}

// place adds the probe at the best of some points that are as good as each other: the one that
// fetches most, then a cheap one, then the first. It returns nil if none will do.
func (f *finder) place(r *request, points []*ssa.Point, ahead ...*ssa.Point) *Probe {
	var best *Probe
	var least int
	for _, p := range points {
		probe, lacking := r.at(p, ahead)
		cost := 2 * lacking
		if !p.Cheap {
			cost++
		}
		if probe != nil && (best == nil || cost < least) {
			best, least = probe, cost
			if cost == 0 {
				break
			}
		}
	}
	if best != nil {
		f.Probes = append(f.Probes, best)
	}
	return best
}

// opening returns the points that stand for a function's entry. They end before the
// function changes memory, so that a probe sees what its caller passed.
func opening(fn *ssa.Function) []*ssa.Point {
	points := fn.Points[0].Onward()
	if i := slices.IndexFunc(points, func(p *ssa.Point) bool { return p.StoredAt != nil }); i >= 0 {
		return points[:i+1]
	}
	return points
}

// atEntry adds a probe that fires once for each call of fn.
func (f *finder) atEntry(fn *ssa.Function, r *request) *Probe {
	points := opening(fn)
	if _, _, described := f.code().Extent(fn.Entry); r.Stack && !described && len(points) > 1 {
		// Without an unwind table, the caller is certain only while its address is on top of the stack.
		sp := f.binary.Arch().SP
		if i := slices.IndexFunc(points, func(p *ssa.Point) bool { return p.Register(sp) != points[0].Register(sp) }); i >= 0 {
			points = points[:i]
		}
	}
	return f.place(r, points)
}

// site is a place where libc calls a destructor.
type site struct {
	call *ssa.Point
	// slot is where the function was read from, and object is its argument, if it has one.
	slot, object *ssa.Value
	// second is set where a compiler has merged the call of an on_exit handler
	// with that of the others. It is the object when the first argument is the status.
	second *ssa.Value
}

// atCall adds a probe that fires once for each call at p. Its first value must be the callee.
// It may be on the branch that skips the call when the callee is 0.
func (f *finder) atCall(p *ssa.Point, r *request) *Probe {
	points := p.Before()
	if branch, ok := p.SkippedIfZero(p.Callee); ok {
		points = append(points, branch)
	}
	// A load can be done early only if nothing is stored in between.
	ahead := points
	if i := slices.IndexFunc(points, func(q *ssa.Point) bool { return q.StoredAt != nil }); i >= 0 {
		ahead = nil
	}
	return f.place(r, points, ahead...)
}

// call adds the probes before and after the call at p.
func (f *finder) call(p *ssa.Point, before, after *request) bool {
	next, shared := p.After()
	if shared {
		// Handlers can run inside a thread's destructors, and must not empty their slots.
		slot := cmp.Or(map[Kind]Slot{KeyCall: valueSlot, TLSCall: localSlot}[before.Kind], callSlot)
		before.saves(slot, p.Callee)
		after.once(slot)
	}
	if f.atCall(p, before) == nil {
		return false
	}
	if next != nil {
		f.place(after, next.Onward())
	}
	return true
}

// objectCall asks for the values of a TLSCall or a HandlerCall.
func (f *finder) objectCall(kind Kind, s site) *request {
	r, fn := want(kind, s.call.Callee), s.call.Function()
	if s.object != nil {
		r = want(kind, s.call.Callee, s.object, fn.Word(s.object, 0), fn.Word(s.object, f.word))
	}
	return r
}

// atExits adds a probe to each return of fn, and to each jump by which it leaves for code that is not known.
func (f *finder) atExits(fn *ssa.Function, ask func(exit *ssa.Point) *request) {
	for _, p := range fn.Points {
		if p.Kind == insn.Return || p.Leaves() && (p.Target == 0 || f.code().Import(p.Target) != "") {
			f.place(ask(p), []*ssa.Point{p})
		}
	}
}

// callees returns the functions that fn calls directly, in the order in which it may.
func callees(fn *ssa.Function) (addrs []uint64) {
	for _, p := range fn.Points {
		if p.Calls() && p.Target != 0 && !slices.Contains(addrs, p.Target) {
			addrs = append(addrs, p.Target)
		}
	}
	return addrs
}

// pointers returns the addresses of the code, or else the data, whose address fn takes.
func (f *finder) pointers(fn *ssa.Function, code bool) (addrs []uint64) {
	for _, p := range fn.Points {
		if p.Made == nil || p.Inert {
			continue
		}
		if addr, ok := fn.Address(p.Made); ok && f.code().IsCode(addr) == code && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// routines returns the functions whose address fn takes.
func (f *finder) routines(fn *ssa.Function) []uint64 {
	return slices.DeleteFunc(f.pointers(fn, true), func(addr uint64) bool {
		start, _, ok := f.code().Extent(addr)
		return !ok || start != addr
	})
}

// indirect returns the indirect calls and tail calls of the function at entry.
func (f *finder) indirect(entry uint64) (points []*ssa.Point) {
	if !slices.ContainsFunc(f.code().Reach(entry), func(in *insn.Inst) bool {
		return in.Target == 0 && (in.Kind == insn.Call || in.Kind == insn.Jump)
	}) {
		return nil
	}
	for _, p := range f.code().Function(entry).Points {
		if p.Callee != nil && (p.Kind == insn.Call || p.Leaves()) {
			points = append(points, p)
		}
	}
	return points
}

// loads returns the addresses of the words from which v was computed.
func loads(v *ssa.Value) (addrs values) {
	for origin := range v.Origins() {
		if from := origin.From(); from != nil {
			addrs = append(addrs, from)
		}
	}
	return addrs
}

// loadedFrom reports whether v was computed from the word at an offset from base.
func loadedFrom(v, base *ssa.Value, offset int64) bool {
	return slices.ContainsFunc(loads(v), func(addr *ssa.Value) bool {
		d, ok := addr.Minus(base)
		return ok && d == offset
	})
}
