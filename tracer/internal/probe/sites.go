package probe

import (
	"os"
	"slices"

	"github.com/ortrace/ortrace/symbolize/insn"
	"github.com/ortrace/ortrace/tracer/internal/probe/internal/ssa"
)

// directVariable names the environment variable that turns the call sites down, for a libc that misleads the search.
const directVariable = "ORTRACE_DIRECT"

// maxKeys is glibc's limit, and more than musl's.
const maxKeys = 1024

// sites probes the places where one kind of destructor is called. If there are
// none, or one cannot be probed, it asks for the fallback instead.
func (f *finder) sites(kind Kind, all []site, hook func(site) bool) {
	before := len(f.Probes)
	ok := len(all) > 0 && os.Getenv(directVariable) == ""
	var seen []uint64
	for _, s := range all {
		if ok && !slices.Contains(seen, s.call.Addr) {
			seen, ok = append(seen, s.call.Addr), hook(s)
		}
	}
	if !ok {
		f.Probes, f.Direct = f.Probes[:before], append(f.Direct, kind)
	}
}

// note says how the call sites were found.
func (f *finder) note(libc string) {
	switch {
	case len(f.Direct) > 0:
		f.Note = libc + ": some call sites were not found, so registered destructors are probed themselves"
	case f.searched:
		f.Note = libc + ": call sites found by search"
	default:
		f.Note = libc + ": call sites found by symbols"
	}
}

// keySites returns the calls in a function that look like those of key destructors:
// the argument is read from a place that the function also clears.
func (f *finder) keySites(entry uint64) (sites []site) {
	for _, p := range f.indirect(entry) {
		fn, arg := p.Function(), p.Arg(0)
		if p.Kind != insn.Call || arg == nil || arg.From() == nil || p.Callee.From() == nil {
			continue
		}
		if slices.ContainsFunc(fn.Points, func(q *ssa.Point) bool { return q.StoredAt == arg.From() && q.Stored == fn.Const(0) }) {
			sites = append(sites, site{call: p, slot: p.Callee.From(), object: arg})
		}
	}
	return sites
}

// keyCalls probes the calls of key destructors. The table of destructors has an
// entry every stride bytes, so the place that one was read from tells its key.
func (f *finder) keyCalls(sites []site, stride uint64) {
	for _, s := range sites {
		fn := s.call.Function()
		if addr, ok := fn.Address(fn.First(s.slot)); ok && f.layout.Keys == 0 {
			f.layout.Keys = addr
		}
		for _, addr := range loads(s.object.From()) {
			if offset, ok := fn.First(addr).Minus(fn.ThreadPointer()); ok && f.layout.Values == 0 {
				f.layout.Values = offset
			}
		}
	}
	keys := f.layout.Keys
	f.sites(KeyCall, sites, func(s site) bool {
		fn := s.call.Function()
		before := want(KeyCall, s.call.Callee, s.object).ifPossible(s.slot)
		before.Decode = func(v *Values, bias uint64) {
			offset := v[2] - bias - keys
			v[2] = offset / stride
			if keys == 0 || offset%stride != 0 || v[2] >= maxKeys {
				v[2] = NoKey
			}
		}
		return f.keyLoop(s, *before) || f.call(s.call, before, want(KeyReturn).ifPossible(fn.Word(s.object.From(), 0)))
	})
}

// pairSites returns the calls in a function whose callee is read from a record that is not a
// global. The object is whichever argument is read from the record too, at some distance.
func (f *finder) pairSites(entry uint64, distance int64) (sites []site) {
	for _, p := range f.indirect(entry) {
		fn := p.Function()
		var found site
		for _, addr := range loads(p.Callee) {
			_, global := fn.Address(addr)
			if _, local := addr.Minus(fn.ThreadPointer()); global || local || p.Kind != insn.Call {
				continue
			}
			if found.call == nil {
				found = site{call: p, slot: addr}
			}
			// A handler from on_exit takes the status first.
			for _, arg := range (values{p.Arg(1), p.Arg(0)}) {
				if arg != nil && loadedFrom(arg, addr, distance) {
					second := found.object
					found = (site{call: p, slot: addr, object: arg})
					if second != arg && arg.Op() == ssa.Merge {
						found.second = second
					}
				}
			}
		}
		if found.call != nil {
			sites = append(sites, found)
		}
	}
	return sites
}

func withObject(sites []site) []site {
	return slices.DeleteFunc(sites, func(s site) bool { return s.object == nil })
}

func (f *finder) tlsCall(s site) bool {
	call, back := f.objectCall(TLSCall, s), want(TLSReturn)
	if f.tlsLoop(s) {
		call.Only, back.Only = Breakpoint, Breakpoint
	}
	return f.call(s.call, call, back)
}

func (f *finder) handlerCall(s site) bool {
	r := f.objectCall(HandlerCall, s).decoded(f.unwrap())
	if s.second != nil {
		r.ifPossible(s.second, s.call.Function().Arg(0)).decoded(func(v *Values, _ uint64) {
			if v[1] == v[5] && v[4] != v[5] {
				*v = Values{v[0], v[4]}
			}
			v[4], v[5] = 0, 0
		})
	}
	return f.call(s.call, r, want(HandlerReturn))
}

func (f *finder) finiCall(s site) bool {
	return f.call(s.call, want(FiniCall, s.call.Callee), want(FiniReturn))
}

// anySites returns every indirect call of a function as a site.
func (f *finder) anySites(entry uint64) (sites []site) {
	for _, p := range f.indirect(entry) {
		sites = append(sites, site{call: p})
	}
	return sites
}
