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

// This file says what a captured thread is doing, and what it waits for.

// waiting says what a thread waits for: "joining thread 2", "on the mutex queue_lock".
func waiting(c *timeline.ThreadCapture) string {
	const guard, largestLock = "guard variable for ", 64
	w, noun := c.Wait, lockNoun(c)
	v := w.On.Variable
	switch {
	case w.Kind == trace.WaitJoin:
		return "joining " + briefly(c.Owner)
	case w.Kind == trace.WaitLoaderLock:
		return "on the dynamic loader's lock"
	case w.Kind == trace.WaitInterpreterLock:
		return "on the GIL"
	case waitsOnPythonLock(c):
		return "on " + pythonLock(c)
	case noun == "":
		return "in " + w.Syscall
	case v != nil && strings.HasPrefix(v.Name, guard):
		return "on the unfinished initialisation of " + short(strings.TrimPrefix(v.Name, guard))
	case v == nil || libraryOwns(v):
		return "on a " + noun
	case v.Name == "" && v.Maker == "":
		return "on a " + noun + " in " + v.Module.Name()
	case v.Name == "":
		return "on a " + noun + " in " + variable(w.On)
	case strings.HasPrefix(v.Type, "pthread_") || strings.HasPrefix(v.Type, "std::") || v.Size <= largestLock:
		return "on the " + noun + " " + variable(w.On)
	}
	return "on a " + noun + " in " + variable(w.On)
}

var lockNouns = map[trace.WaitKind]string{
	trace.WaitMutex:     "mutex",
	trace.WaitRWLock:    "read-write lock",
	trace.WaitCondition: "condition variable",
	trace.WaitSemaphore: "semaphore",
	trace.WaitBarrier:   "barrier",
	trace.WaitOnce:      "one-time initialisation",
}

// futexNouns name a bare futex after the part of a language's library, or of GLib, that waits on it.
var futexNouns = []struct{ part, noun string }{
	{"::condvar::", "condition variable"},
	{"::mutex::", "mutex"},
	{"::rwlock::", "read-write lock"},
	{"::mpmc::", "channel"},
	{"_State_baseV2::wait", "future"},
	{"thread::scoped::", "scope of threads"},
	{"::park", "call of thread::park"},
	{"g_cond_wait", "condition variable"},
	{"g_mutex_lock", "mutex"},
}

// lockNoun names the kind of object in memory that a thread waits on, or returns nothing.
func lockNoun(c *timeline.ThreadCapture) string {
	if c.Wait.Kind != trace.WaitFutex {
		return lockNouns[c.Wait.Kind]
	}
	for _, k := range futexNouns {
		isPart := func(f string) bool { return f == k.part || plumbing.MatchString(f) && strings.Contains(f, k.part) }
		if under(c.Stack, isPart) {
			return k.noun
		}
	}
	return "futex"
}

// pythonLock names what a thread that waitsOnPythonLock is waiting on.
func pythonLock(c *timeline.ThreadCapture) string {
	switch {
	case timeline.InPython(c.Stack, "queue.py", "get") || timeline.InPython(c.Stack, "queue.py", "put"):
		return "a queue"
	case timeline.InPython(c.Stack, "queue.py", "join"):
		return "a queue's unfinished tasks"
	case timeline.InPython(c.Stack, "_base.py", "result"):
		return "a future"
	case timeline.InPython(c.Stack, "threading.py", "wait"):
		return "an event or a condition"
	}
	return "a Python lock"
}

// parked says what a thread waits for, as exactly as the capture tells: "on the mutex cache.lock",
// "in poll, on an eventfd".
func (w *wording) parked(c *timeline.ThreadCapture) string {
	if name := w.members[c.Wait.On.Addr]; name != "" && c.Wait.Kind != trace.WaitOnce && lockNoun(c) != "" {
		return "on the " + lockNoun(c) + " " + short(name)
	}
	var sources []string
	for _, s := range evidenceOf[*trace.Source](w.process, c.Thread) {
		switch {
		case s.Descriptor == 0:
			sources = append(sources, "standard input")
		case s.Descriptor > 0:
			sources = append(sources, fmt.Sprintf("%s %d", s.Name, s.Descriptor))
		}
	}
	if len(sources) == 0 {
		return waiting(c)
	}
	return waiting(c) + " on " + describe.Some(sources, 3)
}

// names returns the names of the data that have any.
func (w *wording) names(data []trace.Pointer) []string {
	var names []string
	for _, word := range data {
		name := short(w.members[word.Addr])
		if name == "" && word.Variable != nil && word.Variable.Name != "" && !libraryOwns(word.Variable) {
			name = variable(word)
		}
		// libc's own flags, such as __libc_single_threaded, may be copied into the program.
		if name != "" && !strings.HasPrefix(name, "__") && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// waits is the step in which a thread began to wait.
func (w *wording) waits(c *timeline.ThreadCapture) trace.Step {
	found := spots(w.calls(c))
	if len(found) == 0 && c.Call != nil {
		found = []spot{startOf(c.Call.Function)}
	}
	if first := slices.IndexFunc(found, func(s spot) bool { return s.frame.Function != "" }); first > 0 {
		found = found[first:]
	}
	names := telling(slices.DeleteFunc(slices.Clone(found), func(s spot) bool { return s.module() == nil }))
	text := "it"
	if len(names) > 0 {
		text, names = names[0], slices.DeleteFunc(names[1:], func(name string) bool {
			return name == "main" || anonymous(name)
		})
	}
	if c.Wait.Kind == trace.WaitJoin {
		text += " began to join " + briefly(c.Owner)
	} else {
		text += " blocked " + w.parked(c)
	}
	return step(c.Thread, w.waitingSince(c), firstOf(found).frame, c.Stack, "%s", text+beneath(names))
}

// doing says what a captured thread was doing, after "was".
func doing(c *timeline.ThreadCapture) string {
	text := "running"
	if c.Wait.Kind == trace.WaitSleep {
		text = "asleep"
	} else if c.Wait.Kind != trace.WaitNone && c.State == trace.Blocked {
		text = "blocked " + waiting(c)
	}
	if c.Call != nil {
		return aside(text+" in "+destructor(c.Call), position(innermostOf(inner(c.Stack)...).frame))
	}
	if s := innermost(c.Stack); s.location != nil && !startsProgram(c.Stack) {
		if s.name() == "main" {
			return aside(text, position(s.frame))
		}
		return aside(text+" in "+s.name(), position(s.frame))
	}
	if c.Phase >= timeline.ExitHandlers && c.Phase <= timeline.ELFDestructors {
		return "finishing exit"
	}
	return text
}

// meanwhile says what the captured threads were doing, other than those given. Threads with one stack count as one.
func (w *wording) meanwhile(except ...*timeline.Thread) string {
	const shown = 3
	var groups [][]*timeline.ThreadCapture
	index := map[*trace.Stack]int{}
	for _, c := range w.captured() {
		if slices.Contains(except, c.Thread) {
			continue
		}
		if i, ok := index[c.Stack]; ok {
			groups[i] = append(groups[i], c)
		} else {
			index[c.Stack], groups = len(groups), append(groups, []*timeline.ThreadCapture{c})
		}
	}
	slices.SortStableFunc(groups, func(a, b []*timeline.ThreadCapture) int {
		return cmp.Compare(a[0].Thread.Number, b[0].Thread.Number)
	})
	var parts []string
	rest := 0
	for i, g := range groups {
		switch {
		case i >= shown:
			rest += len(g)
		case len(g) > 1:
			parts = append(parts, fmt.Sprintf("%d threads were %s", len(g), doing(g[0])))
		case g[0].Thread.IsMain():
			parts = append(parts, "main was "+doing(g[0]))
		default:
			parts = append(parts, briefly(g[0].Thread)+" was "+doing(g[0]))
		}
	}
	if rest > 0 {
		parts = append(parts, describe.Count(rest, "more thread")+" lived")
	}
	if len(parts) == 0 {
		return ""
	}
	return strings.Join(parts, "; ") + "."
}
