package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// This file names the parties in a sentence: functions, data, threads, destructors and keys.

func position(f trace.Frame) string {
	if f.Line == 0 {
		return ""
	}
	return describe.Source(f.File, f.Line)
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

// placed names the spot with its library and position.
func (s spot) placed() string { return aside(s.name(), library(s.module()), position(s.frame)) }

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

func local(data trace.Pointer) string {
	if data.Variable != nil && data.Variable.TLS {
		return "thread_local " + variable(data)
	}
	return variable(data)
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
	return describe.Label(t)
}

// threadIn names a thread in a sentence that goes on to name a function that it is in.
func threadIn(t *timeline.Thread, l *trace.Location) string {
	if routine(t) == function(l) {
		return briefly(t)
	}
	return thread(t)
}

// on says which thread a party is on, unless that is the main one. It is for the start of a sentence.
func on(t *timeline.Thread, party string) string {
	if t.IsMain() {
		return party
	}
	return fmt.Sprintf("On %s, %s", thread(t), party)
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

// creator names a creating site with its callers, since the site itself may be a wrapper.
func creator(who spot, stack *trace.Stack) string {
	var callers []string
	for _, s := range spots(locations(stack)) {
		name := s.name()
		telling := s.frame.Function != "" && name != "main" && !generated.MatchString(name)
		repeated := name == who.name() || slices.Contains(callers, name)
		if telling && !repeated && len(callers) < 2 {
			callers = append(callers, name)
		}
	}
	if len(callers) == 0 {
		return who.placed()
	}
	return fmt.Sprintf("%s, called from %s,", who.placed(), describe.Some(callers, 2))
}

// telling picks the frames that say most of a long stack: the innermost, those by which the thread
// entered each library, and the first of the program's own. It leaves out those that have no name.
func telling(found []spot) []string {
	const shown, innermost = 6, 3
	var names []string
	own := 0
	for i, s := range found {
		entry := i+1 < len(found) && found[i+1].module() != s.module()
		if s.module().Main && i >= innermost {
			own++
		}
		wanted := len(names) < innermost || entry || s.module().Main && own <= innermost
		tells := (i == 0 || s.frame.Function != "") && !slices.Contains(names, s.name())
		if wanted && tells && len(names) < shown {
			names = append(names, s.name())
		}
	}
	return names
}

// lineage names the first few of some functions, innermost first: "flush, under ~Store and main".
func lineage(found []spot) string {
	const shown = 4
	var names []string
	for _, s := range found {
		if name := s.name(); s.frame.Function != "" && !generated.MatchString(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > 1 {
		names = slices.DeleteFunc(names, oneOf("main"))
	}
	// The inner ones are often a header's, and the outer ones the program's.
	if len(names) > shown {
		names = slices.Concat(names[:shown/2], names[len(names)-shown/2:])
	}
	return withCallers(names)
}

// withCallers names the first of some functions, and the others as those that it ran under.
func withCallers(names []string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	return aside(names[0], "under "+describe.Some(names[1:], len(names)))
}

// beneath is the end of a step's text that lists callers, if there are any.
func beneath(callers []string) string {
	if len(callers) == 0 {
		return ""
	}
	return ", under " + describe.Some(callers, len(callers))
}

// callParties returns the names of a call, which may be nil, that a suppression may match.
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

// victimIn names the victim, with the destructor that it was in unless that is nil.
func (w *wording) victimIn(c *timeline.Call) string {
	if c == nil {
		return thread(w.victim.Thread)
	}
	return fmt.Sprintf("On %s, %s", thread(w.victim.Thread), introduce(c))
}

// victimAmong names who made a late use, given its functions.
func (w *wording) victimAmong(users []spot) string {
	who, t := lineage(users), w.victim.Thread
	if c := w.victim.Call; c != nil && who == "" {
		who = introduce(c)
	} else if c != nil && !slices.ContainsFunc(users, func(s spot) bool { return s.name() == function(c.Function) }) {
		who += ", in " + introduce(c) + ","
	}
	if who == "" || who == routine(t) {
		return thread(t)
	}
	return on(t, who)
}

// shutter names who made a shutdown call.
func (w *wording) shutter(c *timeline.ShutdownCall) string {
	who := lineage(w.callers(c))
	switch {
	case who != "" || c.Call == nil:
		return cmp.Or(who, "the program")
	case isHandler(c):
		return "libc"
	}
	return destructor(c.Call)
}

// party names who did something: the innermost function that has a name, and the destructor that it ran in.
func party(a timeline.Act, found []spot) string {
	name := compact(cmp.Or(firstNamed(found), firstOf(found)))
	switch {
	case a.Call == nil && inInterpreter(a.Stack):
		return cmp.Or(name, "Python")
	case a.Call == nil:
		return cmp.Or(name, "the program")
	case name != "" && wrapped(a.Call):
		return name + ", in an exit handler,"
	case name == "" || generated.MatchString(name) || name == compact(startOf(a.Call.Function)):
		return introduce(a.Call)
	}
	return fmt.Sprintf("%s, in %s,", name, introduce(a.Call))
}

// compact names a spot without template arguments, for a list of many.
func compact(s spot) string { return withoutArguments(s.name()) }

// route names the functions that say most of how a thread got somewhere: "dict_free (under agent_quit)".
// Of a long stack it keeps the ends, the entries into libraries and the cleanups, in that order.
func route(found []spot) string {
	const shown = 7
	found = slices.DeleteFunc(slices.Clone(found), func(s spot) bool {
		return s.frame.Function == "" || generated.MatchString(s.frame.Function)
	})
	if n := len(found); n > shown && found[n-1].frame.Function == "main" {
		found = found[:n-1]
	}
	own := slices.IndexFunc(found, isProgramsOwn)
	wanted := []func(i int) bool{
		func(i int) bool { return i == 0 || i == own || i >= len(found)-2 },
		func(i int) bool {
			return found[i].module() != found[i+1].module() || found[i].module() != found[i-1].module() && found[i].module().Main
		},
		func(i int) bool { return found[i].module().Main || i == 1 },
		func(i int) bool { return isCleanup(found[i]) },
		func(int) bool { return true },
	}
	kept := map[string]bool{}
	for _, want := range wanted {
		for i, s := range slices.Backward(found) {
			if name := compact(s); len(kept) < shown && !kept[name] && want(i) {
				kept[name] = true
			}
		}
	}
	var names []string
	for _, s := range found {
		if name := compact(s); kept[name] && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return withCallers(names)
}

// isProgramsOwn tells the program's functions from those of its
// libraries, which their headers may have compiled into it.
func isProgramsOwn(s spot) bool {
	inProgram := s.module() != nil && s.module().Main && !s.location.Background()
	return s.frame.Function != "" && inProgram && !strings.Contains(s.frame.File, "/include/")
}
