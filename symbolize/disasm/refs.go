package disasm

import (
	"cmp"
	"slices"
)

// maxStores bounds the writes to a function's arguments that its callers see.
const maxStores = 8

// note records an access by the current instruction.
func (m *machine) note(data Value, access Access, depth uint8) {
	if from, loaded := data.Source(); loaded {
		if access&getKeyBy != 0 {
			m.note(from, GetKey, depth)
		}
		if access&setKeyBy != 0 {
			m.note(from, SetKey, depth)
		}
		access &^= getKeyBy | setKeyBy
	}
	if access != 0 && len(m.refs) < 16*maxRefs && m.isData(data) {
		m.refs[Ref{m.in.Addr, data, access, depth}] = struct{}{}
	}
}

// isData reports an address that means something outside the function.
func (f *reading) isData(v Value) bool { return v.Base != Stack && f.mayBePointer(v) }

// computes notes arithmetic on an argument, after which it may no longer be followed.
func (m *machine) computes(v Value) {
	if v.Base == Argument && v.Loads == 0 {
		m.note(Value{Base: Argument, ID: v.ID}, Compute, 0)
	}
}

// noteStore records a write to memory that is not the function's own frame.
func (m *machine) noteStore(at, value Value, depth uint8) {
	access := Write
	if n, ok := value.Exact(); ok && n == 0 {
		access |= Clear
	}
	m.note(at, access, depth)
	if value.Loads == 0 {
		m.note(value, Address, depth)
	}
	initialises := at.is(Argument) && value.Known()
	if st := (store{at, value}); initialises && len(m.fn.stores) < maxStores && !slices.Contains(m.fn.stores, st) {
		m.fn.stores = append(m.fn.stores, st)
	}
}

// collect returns the accesses of the instructions that keep accepts, one for each piece of data, the nearest first.
func (f *reading) collect(keep func(pc uint64) bool) (refs []Ref) {
	all := make([]Ref, 0, len(f.refs))
	for ref := range f.refs {
		if keep(ref.PC) {
			all = append(all, ref)
		}
	}
	slices.SortFunc(all, func(a, b Ref) int {
		x, y := a.Data, b.Data
		return cmp.Or(cmp.Compare(a.Depth, b.Depth), cmp.Compare(a.PC, b.PC),
			cmp.Compare(x.Base, y.Base), cmp.Compare(x.ID, y.ID), cmp.Compare(x.Offset, y.Offset),
			cmp.Compare(x.Loads, y.Loads), slices.Compare(x.Then[:], y.Then[:]), cmp.Compare(f.rank(y), f.rank(x)))
	})
	index := make(map[Value]int, len(all))
	for _, ref := range all {
		limit := maxRefs
		if ref.Access&(Free|GetKey|SetKey) != 0 {
			limit *= 2 // These are rare, and the rules need them most.
		}
		if i, ok := index[ref.Data]; ok {
			refs[i].Access |= ref.Access
		} else if len(refs) < limit {
			index[ref.Data], refs = len(refs), append(refs, ref)
		}
	}
	return refs
}

func (f *reading) summary() *Function {
	fn := f.fn
	fn.Refs = f.collect(func(uint64) bool { return true })
	if !fn.Result.Known() {
		fn.Result = unknown
	}
	return &fn
}
