package disasm

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// resolve finds where a call goes, through a PLT stub or the GOT.
func (f *flow) resolve(s *state, pc uint64, st step) Call {
	c := Call{PC: pc, Next: pc + uint64(st.size), Target: st.target}
	slot := st.through
	if to, ok := st.target.Exact(); ok && slot == 0 {
		slot, _ = f.machine.slot(f, s, to)
	}
	if value, symbol, ok := f.program.Slot(slot); ok {
		c.Target, c.Symbol, c.Slot = value, symbol, slot
	}
	if to, ok := c.Target.Exact(); ok && c.Symbol == "" {
		c.Symbol, _ = f.program.Symbol(to)
	}
	return c
}

// callee returns the summary of the function that a call goes to, or nil if it is not read.
func (f *flow) callee(c Call) *Function {
	to, ok := c.Target.Exact()
	if !ok || f.reading[to] || modelled(c.Symbol) {
		return nil
	}
	if _, read := f.program.Symbol(to); !read {
		return nil
	}
	// Each callee gets half of what is left, so that one large function does not starve the rest.
	budget := (f.limit - f.spent) / 2
	if f.functions[to] == nil && (budget <= 0 || len(f.reading) >= maxDepth) {
		f.fn.partial = true
		return nil
	}
	fn := f.Function(to, budget)
	f.fn.partial = f.fn.partial || fn.partial
	return fn
}

// passed returns the arguments that a call seems to make use of. A register may merely be left over.
func (f *flow) passed(s *state, args *Arguments, callee *Function) []Value {
	var values []Value
	for i, v := range args {
		var used bool
		if callee != nil {
			used = slices.ContainsFunc(callee.Refs, func(r Ref) bool { return r.Data.Base == Argument && int(r.Data.ID) == i })
		} else if i < len(f.arch.Args) {
			used = i == 0 || s.fresh&(1<<f.arch.Args[i]) != 0
		} else {
			used = i < 2
		}
		if used && v.Base != junk {
			values = append(values, v)
		}
	}
	return values
}

// call applies a call to s, and reports whether it returns.
func (f *flow) call(s *state, st step, tail bool) bool {
	c := f.resolve(s, f.pc, st)
	c.Tail = tail
	if !slices.ContainsFunc(f.fn.Calls, func(old Call) bool { return old.PC == c.PC }) {
		f.fn.Calls = append(f.fn.Calls, c)
	}
	args := f.machine.arguments(f, s, tail)
	callee := f.callee(c)
	var result Value
	changes := ^uint32(0)
	switch {
	case c.Target.is(ThreadLocal):
		// A TLS descriptor's function keeps every other register.
		result, changes = c.Target, 0
	case callee != nil:
		f.fn.Indirect = f.fn.Indirect || callee.Indirect
		for _, ref := range callee.Refs {
			f.note(f.translate(s, ref.Data, &args), ref.Access, min(ref.Depth, maxDepth)+1)
		}
		for _, st := range callee.stores {
			f.store(s, f.translate(s, st.at, &args), f.translate(s, st.value, &args), 1)
		}
		if !callee.Returns {
			return false
		}
		result, changes = f.translate(s, callee.Result, &args), callee.changes
		if tail {
			f.fn.Pops = callee.Pops
		} else {
			s.regs[f.arch.SP] = s.regs[f.arch.SP].plus(int64(callee.Pops))
		}
	default:
		if _, direct := c.Target.Exact(); !direct && c.Symbol == "" {
			f.fn.Indirect = true
		}
		result = f.model(s, c, &args)
		if neverReturns(c.Symbol) {
			return false
		}
	}
	if destroys(c.Symbol) {
		f.note(args[0], Free, 0)
	}
	// A compiler may keep a value in a scratch register across a call to a function that it knows to spare it.
	for reg := range s.regs {
		if r := arch.Reg(reg); changes&(1<<reg) != 0 && r != f.arch.SP && !slices.Contains(f.arch.CalleeSaved, r) {
			s.regs[reg] = Value{}
		}
	}
	f.fn.changes |= changes | 1<<f.arch.Result
	s.regs[f.arch.Result], s.fresh, s.zero, s.flags = result, 0, 0, [2]Value{}
	if f.watch != 0 && !tail {
		f.body = s.clone()
	}
	return true
}

// model applies a function whose code is not read, and returns its result.
func (f *flow) model(s *state, c Call, args *Arguments) Value {
	switch strings.TrimLeft(c.Symbol, "_") {
	case "tls_get_addr":
		// On i386 the variant with three underscores takes its argument in a register.
		index := args[0]
		if strings.HasPrefix(c.Symbol, "___") {
			index = s.regs[f.arch.Result]
		}
		if at, ok := index.Exact(); ok {
			if v, _, ok := f.program.Slot(at); ok {
				return v
			}
		}
		return unknown
	case "pthread_getspecific", "tss_get":
		f.note(args[0], getKeyBy, 0)
		return args[0].vague()
	case "pthread_setspecific", "tss_set":
		f.note(args[0], setKeyBy, 0)
		f.note(args[1], Address, 0)
		return unknown
	case "errno_location", "pthread_self", "getpid", "gettid", "sched_yield":
		return unknown
	case "memset", "bzero", "explicit_bzero":
		f.note(args[0], Write|Clear, 0)
		return args[0]
	}
	if frees(c.Symbol) {
		f.note(args[0], Free, 0)
		return unknown
	}
	// A delete through a vtable calls its second entry, where the destructor comes first in the class.
	if vtable, ok := c.Target.Source(); ok && vtable.Loads > 0 && int(vtable.Then[vtable.Loads-1]) == f.arch.WordSize {
		if object, _ := vtable.Source(); object == args[0] {
			f.note(object, Free, 0)
		}
	}
	for _, v := range f.passed(s, args, nil) {
		f.note(v, Address, 0)
	}
	return unknown
}

// modelled reports a function whose effect is known by its name, even where it is linked in statically.
func modelled(symbol string) bool {
	switch strings.TrimLeft(symbol, "_") {
	case "tls_get_addr", "pthread_getspecific", "pthread_setspecific", "tss_get", "tss_set", "malloc", "calloc", "realloc":
		return true
	}
	return frees(symbol) || neverReturns(symbol)
}

// frees reports a library function that ends the life of what its first argument stands for.
func frees(symbol string) bool {
	switch symbol {
	case "free", "cfree", "munmap", "close", "fclose", "pclose", "closedir", "dlclose", "regfree", "freelocale", "iconv_close",
		"sem_destroy", "sem_close", "mtx_destroy", "cnd_destroy", "pthread_key_delete", "__rust_dealloc":
		return true
	}
	return strings.HasPrefix(symbol, "_ZdlPv") || strings.HasPrefix(symbol, "_ZdaPv") ||
		strings.HasPrefix(symbol, "pthread_") && strings.HasSuffix(symbol, "_destroy")
}

// destroys reports a C++ destructor, by the Itanium ABI's mangling, or Rust's drop glue.
func destroys(symbol string) bool {
	if !strings.HasPrefix(symbol, "_ZN") {
		return false
	}
	return strings.HasSuffix(symbol, "D0Ev") || strings.HasSuffix(symbol, "D1Ev") || strings.HasSuffix(symbol, "D2Ev") ||
		strings.HasPrefix(symbol, "_ZN4core3ptr") && strings.Contains(symbol, "drop_in_place")
}

func neverReturns(symbol string) bool {
	switch symbol {
	case "abort", "exit", "_exit", "_Exit", "quick_exit", "pthread_exit", "thrd_exit", "longjmp", "siglongjmp", "__longjmp_chk",
		"err", "errx", "__assert_fail", "__assert_perror_fail", "__stack_chk_fail", "__stack_chk_fail_local", "__chk_fail",
		"__cxa_throw", "__cxa_rethrow", "__cxa_bad_cast", "__cxa_bad_typeid", "__cxa_call_unexpected", "__cxa_call_terminate",
		"__cxa_throw_bad_array_new_length", "_Unwind_Resume", "__pthread_unwind_next", "_ZSt9terminatev":
		return true
	}
	return strings.HasPrefix(symbol, "_ZSt") && (strings.Contains(symbol, "__throw_") || strings.Contains(symbol, "__glibcxx_assert_fail")) ||
		strings.HasPrefix(symbol, "_ZN4core9panicking") || strings.HasPrefix(symbol, "_ZN3std9panicking11begin_panic")
}
