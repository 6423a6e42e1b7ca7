package probe

import (
	"github.com/ortrace/ortrace/symbolize/insn"
	"github.com/ortrace/ortrace/tracer/internal/probe/internal/ssa"
)

// muslHandlersPerBlock is the length of the arrays of functions and of arguments in a block of exit handlers.
const muslHandlersPerBlock = 32

var muslEntries = [][]entry{{{names("at_quick_exit"), register(none, none), false}}}

// musl probes musl's one library, which is also its loader, or a static program.
// It has no thread_local destructors, and its dlclose does nothing.
func (f *finder) musl() {
	f.Libc, f.layout.Musl = true, true
	f.descriptor()
	f.muslDescriptor()
	f.muslHandlers()
	f.muslKeys()
	f.entries(exitEntries)
	f.entries(muslEntries)
	f.entries(threadEntries)
	if !f.static {
		r, _ := f.binary.Relocation(f.symbol("_dl_debug_addr"))
		f.debugState(uint64(r.Addend))
	}
	f.note("musl")
}

// muslDescriptor is for a static program that has no pthread_self. Every one has
// __init_tp, which is given the descriptor and sets the thread pointer from that.
func (f *finder) muslDescriptor() {
	start := f.symbol("__init_tp")
	if f.binary.Arch().TLSBelow || f.layout.Descriptor != 0 || start == 0 {
		return
	}
	fn := f.code().Function(start)
	for _, p := range fn.Points {
		if p.Kind == insn.Call && p.Target == f.symbol("__set_thread_area") {
			f.layout.Descriptor, _ = fn.Arg(0).Minus(p.Arg(0))
		}
	}
}

// muslHandlers finds the calls of exit handlers and of ELF destructors: exit calls
// __funcs_on_exit and then __libc_exit_fini, and quick_exit first calls __funcs_on_quick_exit.
func (f *finder) muslHandlers() {
	if atexit := f.symbol("atexit"); atexit != 0 {
		for _, addr := range f.pointers(f.code().Function(atexit), true) {
			f.layout.Trampoline = addr
			break
		}
	}
	var handlers, finis []site
	if exit := f.symbol("exit"); exit != 0 {
		for _, callee := range callees(f.code().Function(exit)) {
			if len(handlers) > 0 {
				finis = f.anySites(callee)
				f.located(callee, "__libc_exit_fini")
				break
			}
			handlers = withObject(f.pairSites(callee, muslHandlersPerBlock*f.word))
			if len(handlers) > 0 {
				f.located(callee, "__funcs_on_exit")
				f.muslList(handlers[0])
			}
		}
	}
	if runner := f.symbol("__libc_exit_fini"); runner != 0 {
		finis = f.anySites(runner)
	}
	complete := len(handlers) > 0 || f.symbol("__cxa_atexit") == 0
	if quick := f.symbol("quick_exit"); quick != 0 && f.symbol("at_quick_exit") != 0 && complete {
		for _, callee := range callees(f.code().Function(quick)) {
			handlers = append(handlers, f.anySites(callee)...)
		}
	}
	// A static program holds only what it uses.
	if f.symbol("__cxa_atexit") != 0 || len(handlers) > 0 {
		f.sites(HandlerCall, handlers, f.handlerCall)
	}
	f.sites(FiniCall, finis, f.finiCall)
}

// muslList tells apart the two globals that a handler's place is computed from: the block, and the index in it.
func (f *finder) muslList(s site) {
	fn := s.call.Function()
	for _, p := range fn.Points {
		if k, ok := constant(p.Stored); ok && k == muslHandlersPerBlock {
			f.layout.HandlerCount, _ = fn.Address(p.StoredAt)
		}
	}
	for _, from := range loads(s.slot) {
		if addr, ok := fn.Address(from); ok && addr != f.layout.HandlerCount {
			f.layout.Handlers = addr
		}
	}
}

func constant(v *ssa.Value) (int64, bool) {
	if v == nil {
		return 0, false
	}
	return v.Const()
}

// unwrap returns the decoder that replaces musl's trampoline with the handler that is its argument.
func (f *finder) unwrap() func(*Values, uint64) {
	trampoline := f.layout.Trampoline
	if trampoline == 0 {
		return nil
	}
	return func(v *Values, bias uint64) {
		if v[0] == bias+trampoline {
			*v = Values{v[1]}
		}
	}
}

// muslKeys finds the calls of key destructors, in a function that pthread_exit calls.
func (f *finder) muslKeys() {
	create, quit := f.symbol("pthread_key_create", "__pthread_key_create"), f.symbol("pthread_exit", "__pthread_exit")
	if create == 0 || quit == 0 {
		return
	}
	for _, addr := range f.pointers(f.code().Function(create), true) {
		f.layout.NoDestructor = addr
	}
	var sites []site
	for _, callee := range callees(f.code().Function(quit)) {
		sites = f.keySites(callee)
		if len(sites) > 0 {
			f.located(callee, "__pthread_tsd_run_dtors")
			break
		}
	}
	f.keyCalls(sites, uint64(f.word))
}
