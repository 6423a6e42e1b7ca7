package probe

import (
	"github.com/ortrace/ortrace/symbolize/insn"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Hosted is a function of a program that others extend. A host calls it itself, so nothing need import it.
type Hosted struct {
	Wanted
	// Entry is its address in the file.
	Entry uint64
}

var hosts = []Wanted{
	{Symbol: "Py_FinalizeEx", Role: Ends, Kind: trace.ShutdownInterpreter},
	// Python collects garbage as its first step in the teardown of modules. The first name is that of 3.9.
	{Symbol: "_PyGC_CollectIfEnabled", Role: ClosesInterpreter},
	{Symbol: "PyGC_Collect", Role: ClosesInterpreter},
	{Symbol: "_ZN4node15FreeEnvironmentEPNS_11EnvironmentE", Role: Ends, Kind: trace.ShutdownClose},
}

func (f *finder) hosted() {
	lookup := f.binary.Exported
	if f.binary.Soname() == "" && f.binary.Interp() != "" {
		lookup = f.binary.Lookup // A program need not export what is linked into it.
	}
	for _, host := range hosts {
		symbol, ok := lookup(host.Symbol)
		if !ok {
			continue
		}
		entry := symbol.Addr
		if host.Kind == trace.ShutdownInterpreter {
			entry = f.behind(entry)
			f.name(entry, host.Symbol)
		}
		f.Hosted = append(f.Hosted, Hosted{host, entry})
	}
}

// behind returns the function that a thin wrapper hands over to, or else the function itself.
// From 3.13 Py_FinalizeEx is such a wrapper, and Py_Finalize and sys.exit go past it.
func (f *finder) behind(entry uint64) uint64 {
	const thin = 32
	start, end, ok := f.code().Extent(entry)
	if !ok || end-start > thin {
		return entry
	}
	for _, in := range f.code().Body(entry) {
		if (in.Kind == insn.Jump || in.Kind == insn.Call) && in.Target != 0 {
			return in.Target
		}
	}
	return entry
}
