package probe

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/internal/probe/internal/ssa"
)

// exceptions probes the unwinder's entry, through which C++ exceptions and Rust panics both pass.
func (f *finder) exceptions() {
	const name = "_Unwind_RaiseException"
	if !f.exports(name) && f.needs("libgcc_s.", "libunwind.") {
		return
	}
	entry := f.symbol(name)
	if entry == 0 {
		return
	}
	// The argument is the last member of the C++ runtime's header. The first is the type_info,
	// which has the name after its vtable. The class is eight bytes long.
	header := int64(80)
	if f.word == 4 {
		header = 48
	}
	fn := f.code().Opening(entry)
	r := want(Throw, fn.Word(fn.Arg(0), 0)).withStack()
	if f.word == 4 {
		r.ifPossible(fn.Word(fn.Arg(0), 4)).decoded(func(v *Values, _ uint64) { *v = Values{v[0] | v[1]<<32} })
	}
	r.text, r.Guard = fn.Word(fn.Word(fn.Arg(0), -header), f.word), TeardownSlot
	f.atEntry(fn, r)
}

// threadLocalFallback probes the C++ runtime's own list of thread_local destructors, which it keeps
// where libc has none: on glibc 2.17 and musl. The list is run by a key destructor and an exit handler.
func (f *finder) threadLocalFallback() {
	const name = "__cxa_thread_atexit"
	if !f.exports(name) && (f.System || f.needs("libstdc++.", "libc++.", "libc++abi.")) {
		return
	}
	entry := f.symbol(name)
	if entry == 0 {
		return
	}
	// Where the runtime may hand over to libc instead, only its own path stores the destructor.
	fn := f.code().Function(entry)
	i := slices.IndexFunc(fn.Points, func(p *ssa.Point) bool { return p.Stored == fn.Arg(0) })
	if i < 0 {
		return
	}
	// The runtime has no use for the DSO handle, and may have dropped it. The destructor's module stands in.
	r := want(TLSRegister, fn.Arg(0), fn.Arg(1)).ifPossible(fn.Arg(2)).withStack().decoded(func(v *Values, _ uint64) {
		if v[2] == 0 {
			v[2] = v[0]
		}
	})
	if f.place(r, fn.Points[i].Before()) == nil {
		f.missing("the C++ runtime's registrations of thread_local destructors could not be probed")
	}
	// It takes the address of the function that creates the key, which takes those of the runners.
	var sites []site
	for work, i := f.routines(fn), 0; i < len(work) && i < 16; i++ {
		found := withObject(f.pairSites(work[i], f.word))
		sites = append(sites, found...)
		if len(found) > 0 {
			f.name(work[i], "__cxa_thread_atexit's runner")
		}
		for _, next := range f.routines(f.code().Function(work[i])) {
			if !slices.Contains(work, next) {
				work = append(work, next)
			}
		}
	}
	f.sites(TLSCall, sites, f.tlsCall)
}
