package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// maxName is the length beyond which a name loses its template arguments, the innermost first.
const maxName = 110

func clip(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:limit-1]) + "…"
}

var (
	// defaults are template arguments and tags that nobody writes.
	defaults      = regexp.MustCompile(`, std::(allocator|char_traits|default_delete|less|hash|equal_to)<([^<>]|<([^<>]|<[^<>]*>)*>)*> ?|__cxx11::|__1::|\[abi:\w+\]|\(anonymous namespace\)::`)
	innerArgument = regexp.MustCompile(`<[^<>]*>`)
	lambdaPart    = regexp.MustCompile(`(\{lambda[^{}]*\}|\$_\d+)(::(operator\(\)|_FUN))?`)
	// generated matches the functions that compilers make to build and destroy statics.
	generated = regexp.MustCompile(`^(__tcf_|__cxx_global_|_GLOBAL__|_sub_[ID]_|__static_initialization|__tls_init|__dtor_|__do_global_dtors|_fini$|TLS (init|wrapper) function|thread-local )`)
	// plumbing matches the functions of a language's library that stand between a program and libc.
	plumbing    = regexp.MustCompile(`^(<?&?(std|core|alloc|__gnu_cxx|boost|panic_unwind|pybind11|nanobind|pyo3|Napi)::|<[A-Z] as |_?_?rust_|__gthread_|__clang_call_terminate$|__libcpp_|_start$|__libc_start|start_thread$|_?_?clone3?$|runtime\.(asm)?cgocall|_cgo_\w+_Cfunc_)`)
	rustStorage = regexp.MustCompile(`^std::\S*local::[\w:]*<(.*?)(, (\(\)|!))?>$`)
	version     = regexp.MustCompile(`(-[0-9a-f]{8,})?(\.so)?(\.[0-9]+)*$`)
)

// short makes a name fit in a sentence.
func short(name string) string {
	// Taking out one default may bare another around it.
	for name = clip(name, 4096); defaults.MatchString(name); {
		name = defaults.ReplaceAllString(name, "")
	}
	name = lambdaPart.ReplaceAllString(strings.ReplaceAll(name, "basic_string<char>", "string"), "{lambda}")
	for len(name) > maxName && innerArgument.MatchString(name) {
		name = innerArgument.ReplaceAllString(name, "‹›")
	}
	return clip(strings.ReplaceAll(name, "‹›", "<…>"), 2*maxName)
}

// function names the function that starts at l.
func function(l *trace.Location) string { return short(l.Symbol()) }

func named(l *trace.Location) bool {
	return l != nil && len(l.Frames) > 0 && l.Frames[len(l.Frames)-1].Function != ""
}

func moduleOf(l *trace.Location) *trace.Module {
	if l == nil {
		return nil
	}
	return l.Module
}

// library returns the name of a module, unless it is the program itself.
func library(m *trace.Module) string {
	if m == nil || m.Main {
		return ""
	}
	return m.Name()
}

// source returns the position of the function that starts at l.
func source(l *trace.Location) trace.Frame {
	if l == nil || len(l.Frames) == 0 {
		return trace.Frame{}
	}
	return l.Frames[len(l.Frames)-1]
}

// The stable forms below leave out whatever a rebuild or another run may change.

func stableModule(m *trace.Module) string { return version.ReplaceAllString(m.Name(), "") }

func stableName(name string) string {
	// Compilers name the parts of a lambda differently.
	name, _, _ = strings.Cut(name, "::{lambda")
	return withoutArguments(short(name))
}

// withoutArguments drops a name's template arguments. The brackets that a Rust name starts with hold the name itself.
func withoutArguments(name string) string {
	for innerArgument.MatchString(name) && !strings.HasPrefix(name, "<") {
		name = innerArgument.ReplaceAllString(name, "")
	}
	return name
}

func stableFunction(l *trace.Location) string {
	if !named(l) || generated.MatchString(l.Symbol()) || l.Symbol() == "main" {
		return stableModule(moduleOf(l))
	}
	return stableName(l.Symbol())
}

func stableData(p trace.Pointer) string {
	switch {
	case p.Variable == nil:
		return ""
	case p.Variable.Name == "":
		return stableNameless(p.Variable.Module, p.Variable.Maker, p.Variable.Addr)
	}
	return stableName(p.Variable.Name)
}

// stableNameless tells apart what has no name in a library, by who made it. Failing that it takes
// the offset, which lasts until the library is rebuilt. A program is rebuilt too often for that.
func stableNameless(m *trace.Module, maker string, addr uint64) string {
	switch {
	case maker != "":
		return stableModule(m) + " " + stableName(maker)
	case library(m) != "":
		return stableModule(m) + "+0x" + strconv.FormatUint(addr-m.Bias, 16)
	}
	return stableModule(m)
}

// registrar names the exported function through which a nameless destructor was registered, or nothing.
func registrar(c *timeline.Call) string {
	switch {
	case named(c.Function):
		return ""
	case c.Key != nil:
		return c.Key.Created.Stack.Exported(moduleOf(c.Function))
	case c.Registration != nil:
		return c.Registration.Stack.Exported(moduleOf(c.Function))
	}
	return ""
}

// stableCall prefers the object: which function destroys it depends on inlining.
func stableCall(c *timeline.Call) string {
	switch {
	case c == nil:
		return ""
	case c.Kind != trace.KeyDestructor && c.Object.Variable != nil:
		return stableData(c.Object)
	case c.Function != nil && !named(c.Function):
		return stableNameless(c.Function.Module, registrar(c), c.Function.Addr)
	}
	return stableFunction(c.Function)
}

// stablePlace tells a thread's places apart by the destructor that it was in, or else by its function.
func stablePlace(running *timeline.Call, function spot) string {
	return cmp.Or(stableCall(running), function.stable())
}

func (s spot) stable() string {
	if s.frame.Function == "" || s.frame.Function == "main" || generated.MatchString(s.frame.Function) {
		return stableModule(s.module())
	}
	return stableName(s.frame.Function)
}

// routine names what a thread runs, or nothing. Where that is a runtime's trampoline, it is the outermost
// frame of the program's own.
func routine(t *timeline.Thread) string {
	if t == nil || t.IsMain() {
		return ""
	}
	own := func(l *trace.Location) bool { return foreground(l) && !isPlumbing(source(l)) }
	if own(t.Routine) && named(t.Routine) {
		return function(t.Routine)
	}
	if own(t.Body) && named(t.Body) && !anonymous(t.Body.Symbol()) {
		return function(t.Body)
	}
	for _, stack := range workingStacks(t) {
		all := locations(stack)
		// The frames inside a teardown are not the thread's work.
		if inside := inner(stack); len(inside) < len(all) {
			all = all[len(inside):]
		}
		for _, s := range slices.Backward(spots(all)) {
			if name := s.frame.Function; name != "" && !anonymous(name) && !generated.MatchString(name) {
				return s.name()
			}
		}
	}
	// The user's function may have been inlined into the trampoline.
	for _, s := range slices.Backward(spots([]*trace.Location{t.Body})) {
		if name := s.frame.Function; name != "" && !anonymous(name) {
			return s.name()
		}
	}
	if own(t.Entry()) {
		return function(t.Entry())
	}
	return ""
}

// workingStacks returns stacks that a thread had while it was under its start routine.
func workingStacks(t *timeline.Thread) []*trace.Stack {
	var stacks []*trace.Stack
	if c := t.Process.Final().Of(t); c != nil && (c.Phase < timeline.TLSDestructors || c.Phase >= timeline.ExitHandlers) {
		stacks = append(stacks, c.Stack)
	}
	if t.Quit != nil {
		stacks = append(stacks, t.Quit.Stack)
	}
	for _, e := range t.Process.Exits[:min(len(t.Process.Exits), 8)] {
		if e.Thread == t {
			stacks = append(stacks, e.Stack)
		}
	}
	for _, r := range t.Registrations[:min(len(t.Registrations), 8)] {
		if r.Call == nil {
			stacks = append(stacks, r.Stack)
		}
	}
	return stacks
}

// anonymous reports a lambda or a closure.
func anonymous(name string) bool {
	return containsAny(name, "{lambda", "{closure", "$_", "_rust_std_internal") || strings.HasSuffix(name, "operator()")
}
