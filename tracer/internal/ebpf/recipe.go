package ebpf

import (
	"errors"
	"maps"
	"slices"

	"github.com/ortrace/ortrace/bpf"
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/internal/probe"
)

// maxAtAddress is MAX_AT_ADDRESS in the probe program.
const maxAtAddress = 16

var errTooLarge = errors.New("the probe is beyond the bounds of the eBPF program")

// calls gives the kind that reports the call of what another kind registers.
var calls = map[probe.Kind]probe.Kind{
	probe.KeyCreateReturn: probe.KeyCall, probe.TLSRegister: probe.TLSCall, probe.HandlerRegister: probe.HandlerCall,
}

// kinds is a set.
type kinds map[probe.Kind]bool

// leading returns the kinds whose hits lead to more probes. Those are the loader's, and
// registrations in a libc whose calls were not found: the Sink then probes the function registered.
func leading(probes []*probe.Probe) kinds {
	found := kinds{probe.Loader: true}
	for register, call := range calls {
		found[register] = !slices.ContainsFunc(probes, func(p *probe.Probe) bool { return p.Kind == call })
	}
	return found
}

// chain stores the recipes of the probes at one address and returns the first.
func (k *kernel) chain(a *arch.Arch, probes []*probe.Probe, hold kinds) (first uint32, err error) {
	if len(probes) > maxAtAddress {
		return 0, errTooLarge
	}
	for i := len(probes) - 1; i >= 0; i-- {
		recipe, ok := compile(a, probes[i])
		if !ok {
			return 0, errTooLarge
		}
		recipe.Next = first
		if hold[probes[i].Kind] || probes[i].Hold {
			recipe.Wants |= uint8(bpf.RawWantHOLD)
		}
		if first, err = k.intern(recipe); err != nil {
			return 0, err
		}
	}
	return first, nil
}

// makeRoom frees the recipes that no uprobe uses, if the table may not have room for a number more.
func (b *Backend) makeRoom(recipes int) {
	k := b.kernel
	if len(k.recipes)+recipes < int(k.objects.Maps["recipes"].MaxEntries()) {
		return
	}
	// A uprobe that awaits its removal still fires, and must not find another's recipe under its number.
	b.closing.Lock()
	defer b.closing.Unlock()
	_ = closeAll(b.retired) // The descriptors are gone whatever close says.
	b.retired = nil
	next, used := map[uint32]uint32{}, map[uint32]bool{}
	for recipe, id := range k.recipes {
		next[id] = recipe.Next
	}
	for _, pt := range b.points {
		for id := pt.recipe; id != 0 && !used[id]; id = next[id] {
			used[id] = true
		}
	}
	maps.DeleteFunc(k.recipes, func(_ bpf.RawRecipe, id uint32) bool {
		if !used[id] {
			k.spareRecipes = append(k.spareRecipes, id)
		}
		return !used[id]
	})
}

func compile(a *arch.Arch, p *probe.Probe) (r bpf.RawRecipe, ok bool) {
	ok = len(p.Fetch) <= probe.MaxValues && p.Guard <= probe.MaxSlots && p.Save <= probe.MaxSlots
	if !ok {
		return r, false
	}
	words := registerWords(a)
	fetch := func(f *probe.Fetch) bpf.RawFetch {
		if len(f.Loads) > probe.MaxLoads || int(f.Reg) >= len(words) || int(f.Index) >= len(words) || f.Slot > probe.MaxSlots {
			ok = false
			return bpf.RawFetch{}
		}
		raw := bpf.RawFetch{Base: uint8(bpf.RawSourceZERO), Index: words[f.Index], Scale: f.Scale, Loads: uint8(len(f.Loads)), Add: f.Add}
		copy(raw.Load[:], f.Loads)
		switch f.Base {
		case probe.Register:
			raw.Base = words[f.Reg]
		case probe.ThreadPointer:
			raw.Base = uint8(bpf.RawSourceTP)
		case probe.Bias:
			// One uprobe serves every mapping of a file, so the bias is taken from the program counter.
			raw.Base = words[a.PC]
			if raw.Loads > 0 {
				raw.Load[0] -= int64(p.Addr)
			} else {
				raw.Add -= int64(p.Addr)
			}
		case probe.Saved:
			raw.Base = slot(f.Slot)
		}
		return raw
	}
	r.Values, r.Guard, r.Save, r.Teardown = uint8(len(p.Fetch)), slot(p.Guard), slot(p.Save), int32(p.Kind.Teardown())
	for i := range p.Fetch {
		r.Fetch[i] = fetch(&p.Fetch[i])
	}
	r.Saving = fetch(&p.Saving)
	if p.Text != nil {
		r.Text = fetch(p.Text)
		r.Wants |= uint8(bpf.RawWantSTRING)
	}
	if p.Stack {
		r.Wants |= uint8(bpf.RawWantSTACK)
	}
	if p.Kind == probe.HookSpawn {
		r.Wants |= uint8(bpf.RawWantUNHELD)
	}
	if p.Kind == probe.Loader {
		r.Wants |= uint8(bpf.RawWantLOADER)
	}
	return r, ok
}

func slot(s probe.Slot) uint8 {
	if s == 0 {
		return 0
	}
	return uint8(bpf.RawSourceSLOTS) + uint8(s) - 1
}
