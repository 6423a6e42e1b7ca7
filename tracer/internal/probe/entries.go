package probe

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/insn"
	"github.com/ortrace/ortrace/tracer/internal/probe/internal/ssa"
)

// entry is a function of libc that is probed where it starts.
type entry struct {
	// names is its public name, then those it may have in a static program.
	names []string
	// hook makes the probe, from the function's first instructions.
	hook func(f *finder, fn *ssa.Function) *Probe
	// required marks a function that the shared library must have.
	required bool
}

func names(all ...string) []string { return all }

// The functions of each group do one job, and some do it by calling another of the group.
var (
	threadEntries = [][]entry{
		{{names("pthread_create", "__pthread_create_2_1", "__pthread_create"), (*finder).threadCreate, true}},
		{
			{names("pthread_exit", "__pthread_exit"), (*finder).threadQuit, true},
			{names("thrd_exit"), (*finder).threadQuit, false},
		},
		{
			{names("pthread_join", "__pthread_join"), arguments(Join, 1, true), true},
			{names("thrd_join"), arguments(Join, 1, true), false},
			{names("pthread_timedjoin_np", "__pthread_timedjoin_np"), timedJoin(2), false},
			{names("pthread_clockjoin_np"), timedJoin(3), false},
			{names("pthread_tryjoin_np"), timedJoin(0), false},
			{names("__pthread_timedjoin_np64"), timedJoin(2), false},
			{names("__pthread_clockjoin_np64"), timedJoin(3), false},
		},
		{
			{names("pthread_detach", "__pthread_detach"), arguments(Detach, 1, false), true},
			{names("thrd_detach"), arguments(Detach, 1, false), false},
		},
		{{names("pthread_cancel"), arguments(Cancel, 1, true), true}},
		{
			{names("pthread_key_create", "__pthread_key_create"), (*finder).keyCreate, true},
			{names("tss_create"), (*finder).keyCreate, false},
		},
		{
			{names("pthread_key_delete", "__pthread_key_delete"), (*finder).keyDelete, true},
			{names("tss_delete"), (*finder).keyDelete, false},
		},
	}
	exitEntries = [][]entry{
		{{names("exit"), (*finder).exit, true}, {names("quick_exit"), (*finder).exit, false}},
		{{names("_exit"), arguments(ExitNow, 1, true), true}, {names("_Exit"), arguments(ExitNow, 1, true), false}},
		{
			{names("__cxa_atexit"), register(1, 2), true},
			{names("on_exit", "__on_exit"), register(1, none), false},
			{names("__cxa_at_quick_exit"), register(none, 1), false},
		},
		{{names("__cxa_thread_atexit_impl"), arguments(TLSRegister, 3, true), false}},
	}
	dlcloseEntries = [][]entry{{{names("dlclose", "__dlclose"), (*finder).dlclose, true}}}
)

// entries probes every version of each function, except those that only call another.
func (f *finder) entries(groups [][]entry) {
	for _, group := range groups {
		var addrs []uint64
		var found []entry
		for _, e := range group {
			versions := f.versions(e.names...)
			if len(versions) == 0 && e.required && !f.static {
				f.missing(e.names[0] + " was not found, so its calls are not recorded")
			}
			for _, addr := range versions {
				if !slices.Contains(addrs, addr) {
					addrs, found = append(addrs, addr), append(found, e)
				}
			}
		}
		for i, addr := range addrs {
			if !f.forwards(addr, addrs) && found[i].hook(f, f.code().Opening(addr)) == nil {
				f.missing(found[i].names[0] + " has no instruction that can be probed, so its calls are not recorded")
			}
		}
	}
}

// forwards reports whether the function at addr calls another of a group, or jumps to it.
func (f *finder) forwards(addr uint64, group []uint64) bool {
	return len(group) > 1 && slices.ContainsFunc(f.code().Body(addr), func(in *insn.Inst) bool {
		return in.Target != addr && slices.Contains(group, in.Target)
	})
}

// arguments hooks a function whose first n arguments are the values of a kind.
func arguments(kind Kind, n int, stack bool) func(*finder, *ssa.Function) *Probe {
	return func(f *finder, fn *ssa.Function) *Probe {
		var vs values
		for i := range n {
			vs = append(vs, fn.Arg(i))
		}
		r := want(kind, vs...)
		r.Stack = stack
		return f.atEntry(fn, r)
	}
}

// timedJoin hooks a join that can give up if one of its arguments is not 0.
func timedJoin(deadline int) func(*finder, *ssa.Function) *Probe {
	return func(f *finder, fn *ssa.Function) *Probe {
		return f.atEntry(fn, want(Join, fn.Arg(0), fn.Arg(deadline)).withStack().decoded(func(v *Values, _ uint64) { v[1] = min(v[1], 1) }))
	}
}

const none = -1

// register hooks a function that registers an exit handler, given which arguments are the object and the DSO handle.
func register(object, dso int) func(*finder, *ssa.Function) *Probe {
	return func(f *finder, fn *ssa.Function) *Probe {
		vs := values{fn.Arg(0), nil, nil}
		for i, arg := range []int{object, dso} {
			if arg != none {
				vs[1+i] = fn.Arg(arg)
			}
		}
		return f.atEntry(fn, want(HandlerRegister, vs...).withStack().decoded(f.unwrap()))
	}
}

func (f *finder) exit(fn *ssa.Function) *Probe {
	return f.atEntry(fn, want(Exit, fn.Arg(0)).withStack())
}

func (f *finder) dlclose(fn *ssa.Function) *Probe {
	probe := f.atEntry(fn, want(Dlclose, fn.Arg(0)).withStack())
	f.atExits(f.code().Function(fn.Entry), func(*ssa.Point) *request { return want(DlcloseReturn) })
	return probe
}

// threadQuit tells apart the calls that musl makes from the functions in which its threads start.
func (f *finder) threadQuit(fn *ssa.Function) *Probe {
	var own []uint64
	if create := f.symbol("pthread_create"); f.layout.Musl && create != 0 {
		for _, start := range f.pointers(f.code().Function(create), true) {
			for _, in := range f.code().Reach(start) {
				if in.Kind == insn.Call && in.Target == fn.Entry {
					own = append(own, in.Next)
				}
			}
		}
	}
	return f.atEntry(fn, want(ThreadQuit, fn.ReturnAddress()).withStack().decoded(func(v *Values, bias uint64) {
		caller := v[0] - bias
		v[0] = 0
		if slices.Contains(own, caller) {
			v[0] = 1
		}
	}))
}

func (f *finder) threadCreate(fn *ssa.Function) *Probe {
	// The detach state is glibc's lowest flag, after two ints, and an int of musl's, after three words.
	// An attribute of NULL, or of -1 for a C11 thread, faults and so reads as 0.
	w, state := f.word, int64(8)
	if f.layout.Musl {
		state = 3 * w
	}
	// std::thread passes an object with a vtable, whose third entry runs it, and then the callable, which
	// follows its arguments. Rust passes a boxed closure: its data and a vtable whose fourth entry runs it.
	arg := fn.Arg(3)
	r := want(ThreadCreate, fn.Arg(2), fn.Word(fn.Arg(1), state),
		fn.Word(arg, w), fn.Word(arg, 2*w), fn.Word(fn.Word(arg, 0), 2*w), fn.Word(fn.Word(arg, w), 3*w))
	probe := f.atEntry(fn, r.withStack().decoded(func(v *Values, _ uint64) { v[1] &= 1 }))
	fn = f.code().Function(fn.Entry)
	if !f.createFailures(fn) {
		f.atResults(fn, func(result *ssa.Value) *request { return want(ThreadCreateReturn, result) })
	}
	return probe
}

// createFailures probes the paths on which pthread_create fails, if a call that succeeds can avoid them all.
func (f *finder) createFailures(fn *ssa.Function) bool {
	failures, ok := fn.Failures()
	if !ok {
		return false
	}
	// Copying the default attributes fails only if they were given a CPU set or a signal mask and
	// malloc fails. That branch is on every thread's way, and is left out.
	defaults := f.symbol("pthread_getattr_default_np", "__pthread_getattr_default_np")
	before := len(f.Probes)
	for _, failure := range failures {
		if callee, ok := failure.Result.ResultOf(); ok && callee == defaults && failure.OnTheWay {
			continue
		}
		r, when := want(ThreadCreateReturn, failure.Result), failure.When
		if when.Value != nil {
			r = want(ThreadCreateReturn, failure.Result, when.Value).decoded(func(v *Values, _ uint64) {
				if (int32(v[1]) == int32(when.Const)) != when.Equal {
					v[0] = 0
				}
				v[1] = 0
			})
		}
		if failure.OnTheWay || f.place(r, failure.Point.Onward(), failure.Point) == nil {
			f.Probes = f.Probes[:before]
			return false
		}
	}
	return true
}

// atResults adds a probe to each return of fn, or to a cheaper point before it that has the result already.
func (f *finder) atResults(fn *ssa.Function, ask func(result *ssa.Value) *request) {
	for _, p := range fn.Points {
		if p.Kind == insn.Return {
			f.place(ask(p.Register(f.binary.Arch().Result)), p.Before())
		}
	}
}

func (f *finder) keyCreate(fn *ssa.Function) *Probe {
	probe := f.atEntry(fn, want(KeyCreate, fn.Arg(0), fn.Arg(1)).withStack().saves(keySlot, fn.Arg(0)))
	for _, p := range f.code().Function(fn.Entry).Points {
		if p.Kind == insn.Return {
			// A key is an int. The word that starts there may run off the end of a page, or the one that
			// ends there off the start.
			r := want(KeyCreateReturn, p.Register(f.binary.Arch().Result)).once(keySlot).decoded(func(v *Values, _ uint64) {
				v[1], v[2] = uint64(uint32(v[1])|uint32(v[2]>>32)), 0
			})
			if ret := f.place(r, []*ssa.Point{p}); ret != nil {
				ret.Fetch = append(ret.Fetch, Fetch{Base: Saved, Slot: keySlot, Loads: []int64{0}}, Fetch{Base: Saved, Slot: keySlot, Loads: []int64{-4}})
			}
		}
	}
	return probe
}

// keyDelete finds the caller's value for the keys that glibc keeps in the thread's descriptor,
// just below the pointers to the blocks. A value counts only if it has the key's sequence number.
func (f *finder) keyDelete(fn *ssa.Function) *Probe {
	r, pair := want(KeyDelete, fn.Arg(0)).withStack(), 2*f.word
	if l := f.layout; !l.Musl && l.Values != 0 && l.Keys != 0 {
		own := fn.Index(fn.Plus(fn.ThreadPointer(), l.Values-keysPerBlock*pair), fn.Arg(0), pair)
		shared := fn.Index(fn.Pointer(l.Keys), fn.Arg(0), pair)
		r.ifPossible(fn.Word(own, f.word), fn.Word(own, 0), fn.Word(shared, -f.word)).decoded(func(v *Values, _ uint64) {
			if v[0] >= keysPerBlock || v[2] != v[3] {
				v[1] = 0
			}
			v[2], v[3] = 0, 0
		})
	}
	return f.atEntry(fn, r)
}
