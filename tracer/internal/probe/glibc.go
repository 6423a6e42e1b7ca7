package probe

import (
	"bytes"
	"cmp"
	"debug/elf"
	"slices"

	"github.com/ortrace/ortrace/symbolize/insn"
	"github.com/ortrace/ortrace/tracer/internal/probe/internal/ssa"
)

// keysPerBlock is the number of keys whose values glibc keeps together.
const keysPerBlock = 32

// glibc probes libc, libpthread, libdl or a static program. Since 2.34 the first holds what the next two did.
func (f *finder) glibc() {
	f.descriptor()
	// The program waits for this search, whose two halves read different code and fill different fields of the layout.
	exits := InBackground(func() *finder {
		other := newFinder(f.binary)
		other.static, other.layout = f.static, f.layout
		other.glibcExits()
		return other
	})
	f.Libc = f.static || f.exports("pthread_create")
	if f.Libc {
		f.glibcKeys()
		f.entries(threadEntries)
	}
	f.adopt(exits())
	if version := f.glibcVersion(); f.static || f.exports("__cxa_atexit") {
		f.note(version)
	} else if f.Libc {
		f.note("libpthread")
	}
}

// glibcExits probes the ways in which a process or a library ends.
func (f *finder) glibcExits() {
	if f.static || f.exports("__cxa_atexit") {
		f.glibcHandlers()
		f.entries(exitEntries)
	}
	if f.static || f.exports("dlclose") {
		f.entries(dlcloseEntries)
	}
}

// adopt takes over the results of another finder's glibcExits.
func (f *finder) adopt(exits *finder) {
	f.Probes, f.Missing, f.Direct = append(exits.Probes, f.Probes...), append(exits.Missing, f.Missing...), append(exits.Direct, f.Direct...)
	for addr, name := range exits.Names {
		f.name(addr, name)
	}
	f.searched = f.searched || exits.searched
}

func (f *finder) glibcVersion() string {
	if entry := f.symbol("gnu_get_libc_version"); entry != 0 {
		if version := f.returnedText(entry); version != "" {
			return "glibc " + version
		}
	}
	return "glibc"
}

// returnedPointers returns the addresses in the file that a function may return.
func (f *finder) returnedPointers(entry uint64) (addrs []uint64) {
	fn := f.code().Function(entry)
	for _, p := range fn.Points {
		if p.Kind != insn.Return {
			continue
		}
		for v := range p.Register(f.binary.Arch().Result).Origins() {
			if addr, ok := fn.Address(v); ok {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs
}

// returnedText returns the short string that a function returns, or nothing.
func (f *finder) returnedText(entry uint64) string {
	for _, addr := range f.returnedPointers(entry) {
		if text, _, ok := bytes.Cut(f.binary.Bytes(addr, 32), []byte{0}); ok {
			return string(text)
		}
	}
	return ""
}

// mangledSites returns the calls of exit handlers in a function. glibc keeps their addresses mangled.
func (f *finder) mangledSites(entry uint64) []site {
	return slices.DeleteFunc(f.pairSites(entry, f.word), func(s site) bool { return !mangled(s.call.Callee) })
}

func mangled(v *ssa.Value) bool {
	return slices.ContainsFunc(slices.Collect(v.Origins()), func(origin *ssa.Value) bool { return origin.Op() == ssa.Mixed })
}

// glibcHandlers finds the calls of exit handlers and of thread_local destructors. exit
// calls __run_exit_handlers with the list, and that calls __call_tls_dtors first.
func (f *finder) glibcHandlers() {
	var handlers []site
	if exit := f.symbol("exit"); exit != 0 {
		fn := f.code().Function(exit)
		for _, runner := range append(callees(fn), exit) {
			sites := f.mangledSites(runner)
			handlers = append(handlers, sites...)
			if len(sites) > 0 && runner != exit {
				f.located(runner, "__run_exit_handlers")
			}
		}
		for _, addr := range f.pointers(fn, false) {
			// On i386 the address of the GOT is taken too.
			if got, _ := f.binary.DynamicTag(elf.DT_PLTGOT); addr != got {
				f.layout.Handlers = addr
			}
		}
	}
	if finalize := f.symbol("__cxa_finalize"); finalize != 0 {
		if sites := f.mangledSites(finalize); len(sites) > 0 && len(handlers) > 0 {
			handlers = append(handlers, sites...)
		} else {
			handlers = nil
		}
	}
	f.sites(HandlerCall, handlers, f.handlerCall)

	// glibc 2.17 has no thread_local destructors, and a static program may have left them out.
	if f.symbol("__cxa_thread_atexit_impl") == 0 {
		return
	}
	var locals []site
	if runner := f.symbol("__call_tls_dtors"); runner != 0 {
		locals = withObject(f.pairSites(runner, f.word))
	}
	f.sites(TLSCall, locals, f.tlsCall)
	if len(locals) > 0 {
		f.tlsList(locals[0])
	}
}

// tlsList works out where the list is from which a thread_local destructor was taken.
func (f *finder) tlsList(s site) {
	fn := s.call.Function()
	f.layout.TLSMangled = mangled(s.call.Callee)
	for _, head := range loads(s.slot) {
		if offset, ok := head.Minus(fn.ThreadPointer()); ok {
			f.layout.TLSList = offset
		} else if slot := fn.Index(head, fn.ThreadPointer(), -1).From(); slot != nil {
			f.layout.TLSListSlot, _ = fn.Address(slot)
		}
	}
}

// glibcKeys finds the calls of key destructors. They are in __nptl_deallocate_tsd, which start_thread
// calls or has inlined, and pthread_create or one of its callees takes the address of that.
func (f *finder) glibcKeys() {
	if table := f.symbol("__pthread_keys"); table != 0 {
		f.layout.Keys = table + uint64(f.word)
	}
	var sites []site
	visit := func(entry uint64) bool {
		found := f.keySites(entry)
		sites = append(sites, found...)
		return len(found) > 0
	}
	if runner := f.symbol("__nptl_deallocate_tsd"); runner != 0 {
		visit(runner)
	}
	if start := f.startThread(); start != 0 {
		visit(start)
		for _, callee := range callees(f.code().Function(start)) {
			if visit(callee) {
				f.located(callee, "__nptl_deallocate_tsd")
				break
			}
		}
	}
	if len(sites) == 0 && f.static && f.symbol("pthread_key_create", "__pthread_key_create") == 0 {
		return
	}
	if len(sites) > 0 && f.binary.Soname() == "libpthread.so.0" {
		// When main calls pthread_exit, libc calls back into libpthread, maybe to a copy of its own.
		fn := sites[0].call.Function()
		for _, addr := range loads(sites[0].object.From()) {
			if offset, ok := fn.First(addr).Minus(fn.ThreadPointer()); ok {
				for _, entry := range f.code().Mentioning(uint32(offset), uint32(offset+keysPerBlock*f.word)) {
					visit(entry)
				}
			}
		}
	}
	f.keyCalls(sites, uint64(2*f.word))
}

// startThread returns the function that a new thread starts in. It calls the start
// routine with the argument that follows it in the thread's descriptor.
func (f *finder) startThread() uint64 {
	check := func(entry uint64) bool {
		for _, p := range f.indirect(entry) {
			if slot := p.Callee.From(); slot != nil && p.Arg(0) != nil && loadedFrom(p.Arg(0), slot, f.word) {
				f.layout.Routine = slot.Addend()
				f.located(entry, "start_thread")
				return true
			}
		}
		return false
	}
	if entry := f.symbol("start_thread"); entry != 0 && check(entry) {
		return entry
	}
	create := f.symbol("pthread_create")
	if create == 0 {
		return 0
	}
	// create_thread is in the same source file as pthread_create, so the nearest callees come first.
	callers := callees(f.code().Function(create))
	distance := func(addr uint64) uint64 { return max(addr, create) - min(addr, create) }
	slices.SortFunc(callers, func(a, b uint64) int { return cmp.Compare(distance(a), distance(b)) })
	for _, caller := range slices.Insert(callers, 0, create) {
		for _, entry := range f.routines(f.code().Function(caller)) {
			if check(entry) {
				return entry
			}
		}
	}
	return 0
}
