package probe

import (
	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// maxExits bounds the probes of one watched function. One with more has none, and ends when its
// thread is seen elsewhere.
const maxExits = 32

// watchKey is a function and the role that it is watched in.
type watchKey struct {
	entry uint64
	role  Role
}

// Watch returns the probes of the kinds Enter and Leave for a function of the binary that s was found in. It returns
// the same ones each time, and none if the function cannot be probed.
func (s *Set) Watch(b *symbolize.Binary, entry uint64, role Role) []*Probe {
	key := watchKey{entry, role}
	if probes, ok := s.watched[key]; ok {
		return probes
	}
	f := newFinder(b)
	if role == HandlesSignal || f.enter(entry, role) {
		f.leave(entry, role)
	}
	for _, p := range f.Probes {
		p.Entry = entry
	}
	if s.watched == nil {
		s.watched = map[watchKey][]*Probe{}
	}
	s.watched[key] = f.Probes
	return f.Probes
}

// fillsBuffer reports a function that is watched for what its second argument points to when it returns.
func (r Role) fillsBuffer() bool { return r == AwaitsSignal || r == OpensSignalFile || r == Reads }

func (f *finder) enter(entry uint64, role Role) bool {
	fn := f.code().Opening(entry)
	r := want(Enter, fn.Points[0].Register(f.binary.Arch().SP), fn.ReturnAddress(), fn.Arg(0))
	if role == Ends {
		r.withStack()
	}
	if role.fillsBuffer() {
		r.saves(bufferSlot, fn.Arg(1))
	}
	return f.atEntry(fn, r) != nil
}

// leave probes the exits of a function. Each has the stack pointer of the entry, which tells whose exit it is.
func (f *finder) leave(entry uint64, role Role) {
	if role == Starts || role == ClosesInterpreter {
		return
	}
	exits := f.code().Exits(entry)
	if len(exits) > maxExits {
		return
	}
	for _, in := range exits {
		fetch := []Fetch{{Base: Register, Reg: f.binary.Arch().SP}, {}, {Base: Register, Reg: f.binary.Arch().Result}}
		if in.Kind == insn.Jump {
			fetch[1].Add = 1
		}
		if role.fillsBuffer() {
			for _, offset := range []int64{0, 12, 16} {
				fetch = append(fetch, Fetch{Base: Saved, Slot: bufferSlot, Loads: []int64{offset}})
			}
		}
		f.Probes = append(f.Probes, &Probe{Kind: Leave, Addr: in.Addr, Fetch: fetch})
	}
}
