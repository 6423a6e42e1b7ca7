package probe

import (
	"debug/elf"
	"slices"

	"github.com/ortrace/ortrace/tracer/internal/probe/internal/ssa"
)

// debugState probes the function that the loader calls for a debugger's sake.
func (f *finder) debugState(rDebug uint64) {
	if entry := f.symbol("_dl_debug_state"); entry != 0 && rDebug != 0 {
		fn := f.code().Function(entry)
		if f.atEntry(fn, want(Loader, fn.Pointer(rDebug)).withStack()) != nil {
			return
		}
	}
	if !f.static {
		f.missing("the loader's hook for debuggers was not found, so libraries are not seen as they are loaded and unloaded")
	}
}

// glibcLoader probes the loader, or the copy of it in a static program.
func (f *finder) glibcLoader() {
	f.debugState(f.symbol("_r_debug", "_r_debug_extended"))
	var sites []site
	if f.static {
		// A static program runs its own .fini_array, and the loader's code runs that of what it has opened.
		if runner := f.symbol("call_fini", "__libc_csu_fini"); runner != 0 {
			sites = f.anySites(runner)
			f.name(runner, "_dl_fini")
		}
		for _, name := range []string{"_dl_call_fini", "call_destructors", "_dl_close_worker"} {
			if runner := f.symbol(name); runner != 0 && len(sites) > 0 {
				sites = append(sites, f.finiSites(runner)...)
			}
		}
		f.sites(FiniCall, sites, f.finiCall)
		f.note(f.glibcVersion())
		return
	}
	// The loader's entry hands the program _dl_fini, the only function whose address it takes.
	for _, entry := range f.routines(f.code().Function(f.binary.Entry())) {
		f.located(entry, "_dl_fini")
	}
	// Before 2.35 or so, exit and dlclose each had a copy of the code.
	for _, entry := range f.code().Mentioning(uint32(f.info(elf.DT_FINI_ARRAY)), uint32(f.info(elf.DT_FINI_ARRAYSZ))) {
		sites = append(sites, f.finiSites(entry)...)
	}
	f.sites(FiniCall, sites, f.finiCall)
}

// info returns where a link_map points to an entry of the dynamic section: l_info follows eight words.
func (f *finder) info(tag elf.DynTag) int64 { return (8 + int64(tag)) * f.word }

// finiSites returns the calls in a function whose callee comes from DT_FINI or from the array at DT_FINI_ARRAY.
func (f *finder) finiSites(entry uint64) (sites []site) {
	fromTag := func(v *ssa.Value, tag elf.DynTag) bool {
		return slices.ContainsFunc(loads(v), func(value *ssa.Value) bool {
			return value.Addend() == f.word && slices.ContainsFunc(loads(value), func(info *ssa.Value) bool { return info.Addend() == f.info(tag) })
		})
	}
	for _, p := range f.indirect(entry) {
		if fromTag(p.Callee, elf.DT_FINI) || slices.ContainsFunc(loads(p.Callee), func(slot *ssa.Value) bool { return fromTag(slot, elf.DT_FINI_ARRAY) }) {
			sites = append(sites, site{call: p})
		}
	}
	return sites
}
