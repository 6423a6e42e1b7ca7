package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/internal/libcname"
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

func position(f trace.Frame) string {
	if f.File == "" || f.Line == 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
}

// aside puts the details that are not empty in brackets after a name.
func aside(name string, details ...string) string {
	details = slices.DeleteFunc(details, func(d string) bool {
		return d == "" || strings.Contains(name, d+"+") || strings.Contains(name, "("+d+")")
	})
	if len(details) == 0 {
		return name
	}
	return name + " (" + strings.Join(details, ", ") + ")"
}

// placed names a function with its library and position: "cache_release (libcache.so, cache.c:14)".
func placed(l *trace.Location) string {
	return aside(function(l), library(moduleOf(l)), position(source(l)))
}

// variable names data: "env_registry".
func variable(p trace.Pointer) string {
	if p.Addr == 0 && p.Variable == nil {
		return "the block"
	}
	if p.Variable == nil {
		return fmt.Sprintf("the object at %#x", p.Addr)
	}
	if p.Variable.Name == "" && p.Variable.Maker != "" {
		return "the static made by " + short(p.Variable.Maker)
	}
	if p.Variable.Name == "" {
		return "the variable at " + p.Variable.Label()
	}
	return short(p.Variable.Label())
}

// typeOf names a variable's type. That of a Rust thread_local is the one inside its storage.
func typeOf(v *trace.Variable) string {
	if inside := rustStorage.FindStringSubmatch(v.Type); inside != nil {
		return short(inside[1])
	}
	if strings.HasPrefix(v.Type, "(anonymous)") {
		return ""
	}
	return short(v.Type)
}

// declared names data with its type and library: "env_registry (EnvRegistry, libruntime.so)".
func declared(p trace.Pointer) string {
	if p.Variable == nil {
		return variable(p)
	}
	return aside(variable(p), typeOf(p.Variable), library(p.Variable.Module))
}

// The stable forms below leave out whatever a rebuild or another run may change.

func stableModule(m *trace.Module) string { return version.ReplaceAllString(m.Name(), "") }

func stableName(name string) string {
	// Compilers name the parts of a lambda differently.
	name, _, _ = strings.Cut(name, "::{lambda")
	for name = short(name); innerArgument.MatchString(name) && !strings.HasPrefix(name, "<"); {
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
		return fmt.Sprintf("%s+%#x", stableModule(m), addr-m.Bias)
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

// spot is a place in the program's own code.
type spot struct {
	location *trace.Location
	frame    trace.Frame
}

func (s spot) name() string {
	switch {
	case s.location == nil:
		return ""
	case s.frame.Function == "":
		return s.location.Name()
	}
	return short(s.frame.Function)
}

func (s spot) module() *trace.Module { return moduleOf(s.location) }

// placed names the spot with its library and position.
func (s spot) placed() string { return aside(s.name(), library(s.module()), position(s.frame)) }

func (s spot) stable() string {
	if s.frame.Function == "" || s.frame.Function == "main" || generated.MatchString(s.frame.Function) {
		return stableModule(s.module())
	}
	return stableName(s.frame.Function)
}

func firstOf(found []spot) spot {
	if len(found) == 0 {
		return spot{}
	}
	return found[0]
}

// firstNamed returns the first spot that has a name. In a stripped library that is an exported function.
func firstNamed(found []spot) spot {
	if i := slices.IndexFunc(found, func(s spot) bool { return s.frame.Function != "" }); i >= 0 {
		return found[i]
	}
	return spot{}
}

// entryOf returns the outermost named function of a library in the first run of its frames, which may be zero.
func entryOf(m *trace.Module, found []spot) spot {
	var entry spot
	for _, s := range found {
		if s.module() != m && entry.location != nil {
			break
		}
		if s.module() == m && s.frame.Function != "" && library(m) != "" {
			entry = s
		}
	}
	return entry
}

// system reports code of libc or the C++ runtime. In a static program it is known by its name,
// and its lack of a source.
func system(l *trace.Location) bool {
	f := source(l)
	return l.Module != nil && (l.Module.System || l.Module.Main && f.File == "" && libcname.Is(f.Function))
}

func isPlumbing(f trace.Frame) bool {
	if timeline.InPythonLibrary(f.File) || strings.Contains(f.File, "/include/python3") {
		return true
	}
	// Code that the compiler merged from several places has line 0, and the file of whatever came before it.
	inHeader := f.Line != 0 && strings.Contains(f.File, "/include/c++/")
	return plumbing.MatchString(f.Function) || strings.HasPrefix(f.File, "/rustc/") || inHeader
}

// spots returns the frames that are the program's own, innermost first, without libc and the languages' libraries.
func spots(locations []*trace.Location) []spot {
	var found []spot
	for i, l := range locations {
		if l == nil || l.Module == nil || system(l) || isInterpreterDetail(l, locations[i+1:]) {
			continue
		}
		if len(l.Frames) == 0 {
			found = append(found, spot{location: l})
		}
		for _, f := range l.Frames {
			if !isPlumbing(f) {
				found = append(found, spot{l, f})
			}
		}
	}
	return found
}

// innermost returns the first of the program's own frames, which may be zero.
func innermost(s *trace.Stack) spot {
	all := locations(s)
	for i := range all {
		if found := spots(all[i : i+1]); len(found) > 0 {
			return found[0]
		}
	}
	if i := slices.IndexFunc(all, func(l *trace.Location) bool { return l.Module != nil && !system(l) && !l.Background() }); i >= 0 && !startsProgram(s) {
		return spot{all[i], source(all[i])}
	}
	return spot{}
}

// teardownCalls are where a thread leaves its work for teardown.
var teardownCalls = oneOf("exit", "quick_exit", "__run_exit_handlers", "__cxa_finalize", "__call_tls_dtors", "__nptl_deallocate_tsd", "dlclose", "_dl_fini")

// inner returns the locations of a stack inside the innermost call that began a teardown.
func inner(s *trace.Stack) []*trace.Location {
	all := locations(s)
	if end := slices.IndexFunc(all, func(l *trace.Location) bool { return teardownCalls(l.Symbol()) }); end > 0 {
		return all[:end]
	}
	return all
}

// actor returns the function that did something, and whether that is sure. One that
// ended in a tail call is on no stack, but it may be known as the running destructor.
func (p *process) actor(a timeline.Act) (who spot, sure bool) {
	tail := p.tailCalls[moment{a.Thread, a.Time}]
	if tail != nil && tail.Function != nil {
		return innermost(&trace.Stack{Locations: []*trace.Location{tail.Function}}), true
	}
	if a.Call != nil && a.Call.Function != nil {
		// The frames from the last of libc's own onwards are those that called the destructor.
		all := locations(a.Stack)
		if len(all) < 2 || system(all[1]) && len(spots(inner(a.Stack))) == 0 {
			return spot{a.Call.Function, source(a.Call.Function)}, true
		}
	}
	return innermost(a.Stack), tail == nil
}

// who names the function that did something, for the start of a step.
func (p *process) who(a timeline.Act) string {
	who, _ := p.actor(a)
	if generated.MatchString(who.name()) {
		return aside("a static initialiser", library(who.module()))
	}
	// Nameless code of a library goes by the exported function that the library was entered through.
	if entry := entryOf(who.module(), spots(inner(a.Stack))); who.frame.Function == "" && entry.location != nil {
		return aside(entry.name(), library(who.module()))
	}
	return cmp.Or(who.name(), "the program")
}

// label is a thread's short name: "main", "io" or "thread 3".
func label(t *timeline.Thread) string {
	switch {
	case t == nil:
		return ""
	case t.IsMain():
		return "main"
	case t.Named && t.Name != "":
		return t.Name
	}
	return fmt.Sprintf("thread %d", t.Number)
}

// routine names what a thread runs, or nothing. Where that is a runtime's trampoline, it is the outermost
// frame of the program's own.
func routine(t *timeline.Thread) string {
	if t == nil || t.IsMain() {
		return ""
	}
	own := func(l *trace.Location) bool {
		return l != nil && l.Module != nil && !system(l) && !l.Background() && !isPlumbing(source(l))
	}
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
	return strings.Contains(name, "{lambda") || strings.Contains(name, "{closure") || strings.Contains(name, "$_") || strings.Contains(name, "_rust_std_internal") || strings.HasSuffix(name, "operator()")
}

// thread names a thread in a sentence: `thread 2 "io" (io_loop)`.
func thread(t *timeline.Thread) string {
	if t != nil && !t.IsMain() {
		what := routine(t)
		if creator := innermost(t.Created.Stack).name(); creator != "" && (what == "" || anonymous(what)) {
			what = "started by " + creator
		}
		return aside(briefly(t), what)
	}
	return briefly(t)
}

// briefly names a thread that has been introduced: `thread 2 "io"`.
func briefly(t *timeline.Thread) string {
	switch {
	case t == nil:
		return "a thread"
	case t.IsMain():
		return "the main thread"
	case t.Named && t.Name != "":
		return fmt.Sprintf("thread %d %q", t.Number, t.Name)
	}
	return label(t)
}

// destructor names a call by its role: "the destructor of app_env", "exit handler drain_queue".
func destructor(c *timeline.Call) string {
	name := function(c.Function)
	if by := registrar(c); by != "" {
		name = aside(name, "registered by "+short(by))
	}
	switch {
	case c.Kind == trace.KeyDestructor:
		return "key destructor " + name
	case c.Kind == trace.ELFDestructor:
		return "ELF destructor " + name
	case c.Object.Variable != nil && c.Kind == trace.TLSDestructor:
		return "the destructor of thread_local " + variable(c.Object)
	case c.Object.Variable != nil:
		return "the destructor of " + variable(c.Object)
	case c.Kind == trace.TLSDestructor:
		return "thread_local destructor " + name
	case generated.MatchString(name):
		return "the static destructor " + name
	}
	return "exit handler " + name
}

// introduce is destructor with the function and its place, for a first mention.
func introduce(c *timeline.Call) string {
	if c.Object.Variable != nil && c.Kind != trace.KeyDestructor {
		return aside(destructor(c), destroyer(c), library(c.Object.Variable.Module))
	}
	return aside(destructor(c), library(moduleOf(c.Function)), position(source(c.Function)))
}

// destroyer names the code that destroys an object or, where the compiler made that up, the object's type.
func destroyer(c *timeline.Call) string {
	if v := c.Object.Variable; v != nil && v.Type != "" && !strings.Contains(c.Function.Symbol(), v.Type) {
		if isPlumbing(source(c.Function)) || !named(c.Function) || generated.MatchString(c.Function.Symbol()) {
			return typeOf(v)
		}
		return typeOf(v) + ", " + function(c.Function)
	}
	return function(c.Function)
}

// key names a key: "pthread key 3 (cache_key)".
func key(k *timeline.Key) string {
	name := fmt.Sprintf("pthread key %d", k.Index)
	if k.Holder.Variable != nil {
		return aside(name, variable(k.Holder))
	}
	return name
}

// callParties returns the names of a call that a suppression may match.
func callParties(c *timeline.Call) []string {
	if c == nil {
		return nil
	}
	return append(dataParties(c.Object), c.Function.Symbol(), registrar(c), moduleOf(c.Function).Name())
}

func dataParties(p trace.Pointer) []string {
	if p.Variable == nil {
		return nil
	}
	return []string{p.Variable.Label(), p.Variable.Type, p.Variable.Maker}
}
