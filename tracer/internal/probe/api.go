package probe

import (
	"fmt"

	"github.com/ortrace/ortrace/symbolize/insn"
	"github.com/ortrace/ortrace/tracer/internal/probe/internal/ssa"
)

// lifecycle is a function of a C API that creates or releases an object. A creation
// returns 0 for success and stores the object through an argument. A release takes it first.
type lifecycle struct {
	api, object string
	release     bool
	// out and owner number the arguments of a creation.
	out, owner int
}

// lifecycles probes the functions of an API, given the address of each by its name.
func (f *finder) lifecycles(runtime string, functions []lifecycle, addrs map[string]uint64) {
	var group []uint64
	for _, l := range functions {
		if addr := addrs[l.api]; addr != 0 {
			group = append(group, addr)
		}
	}
	for _, l := range functions {
		addr := addrs[l.api]
		if addr == 0 || f.forwards(addr, group) {
			continue
		}
		before := len(f.Probes)
		if ok := l.release && f.release(addr) || !l.release && f.creation(addr, l); !ok {
			f.Probes = f.Probes[:before]
			f.missing(fmt.Sprintf("%s's %s could not be probed", runtime, l.api))
		}
		object := &Object{Runtime: runtime, Type: l.object, API: l.api}
		for _, p := range f.Probes[before:] {
			p.Object = object
		}
	}
}

func (f *finder) creation(addr uint64, l lifecycle) bool {
	fn := f.code().Opening(addr)
	var owner *ssa.Value
	if l.owner != none {
		owner = fn.Arg(l.owner)
	}
	if f.atEntry(fn, want(ObjectCreate, owner).withStack().saves(objectSlot, fn.Arg(l.out))) == nil {
		return false
	}
	// The API catches every exception, so some returns are reached only by way of a handler.
	all := append(f.code().Reach(addr), f.code().Body(addr)...)
	seen := map[uint64]bool{}
	for _, in := range all {
		if in.Kind != insn.Return || seen[in.Addr] {
			continue
		}
		seen[in.Addr] = true
		f.Probes = append(f.Probes, &Probe{
			Kind: ObjectCreateReturn, Addr: in.Addr, Guard: objectSlot, Save: objectSlot,
			Fetch: []Fetch{{Base: Saved, Slot: objectSlot, Loads: []int64{0}}, {Base: Register, Reg: f.binary.Arch().Result}},
			Decode: func(v *Values, _ uint64) {
				if v[1] != 0 {
					*v = Values{}
				}
			},
		})
	}
	return len(seen) > 0
}

// release probes a release and its ends. One that ends by jumping to a virtual destructor ends there.
func (f *finder) release(addr uint64) bool {
	fn := f.code().Function(addr)
	if f.atEntry(fn, want(ObjectRelease, fn.Arg(0), nil, fn.ReturnAddress()).withStack().saves(objectSlot, fn.Const(1))) == nil {
		return false
	}
	f.atExits(fn, func(*ssa.Point) *request { return want(ObjectReleaseReturn).once(objectSlot) })
	return true
}
