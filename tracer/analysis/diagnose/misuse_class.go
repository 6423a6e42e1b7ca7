package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// This file decides whether the party that was seen to free or overwrite memory was tearing something down.

// classOf returns the class of a misuse, or nothing if the culprit was tearing nothing down.
func (p *process) classOf(m *misuse) string {
	culprit, user := m.culprit, m.user
	call := culprit.Call
	// A destructor that trips over its own work has no quarrel with any order.
	within := call != nil && call == user.Call
	switch {
	case m.kind == trace.HarmNone:
		return ""
	case m.kind == trace.HarmNotAllocated:
		if p.ends(user) || meansOf(user).location != nil {
			return "destroyed-twice"
		}
		return ""
	case m.kind == trace.HarmFreedTwice:
		if p.cleansUp(m) || p.inTeardown(culprit) || p.ends(user) {
			return "destroyed-twice"
		}
		return ""
	case p.repeatsCleanup(m):
		return "destroyed-twice"
	case call == nil || within:
		if p.cleansUp(m) {
			return "used-after-shutdown"
		}
		return ""
	case call.Kind == trace.KeyDestructor || call.Kind == trace.TLSDestructor:
		return "tls-after-destroy"
	case culprit.Thread != user.Thread:
		return "thread-outlives-statics"
	}
	return "static-order"
}

// repeatsCleanup reports a user that is in a second call of the very cleanup that did the harm.
// One destructor serves many objects, so for those the function is not enough.
func (p *process) repeatsCleanup(m *misuse) bool {
	first, second := m.culprit.Call, m.user.Call
	twoCalls := first != nil && second != nil && first != second
	if twoCalls && first.Kind != trace.KeyDestructor && !wrapped(first) {
		if first.Object.Addr == second.Object.Addr && sameCode(first.Function, second.Function) {
			return true
		}
	}
	if means := meansOf(m.culprit); m.isFree() && means.location != nil && system(means.location) {
		return means.name() == meansOf(m.user).name()
	}
	if m.shutdown == nil || m.user.Thread == nil {
		return false
	}
	again := m.user.Thread.ShutdownAt(m.user.Time)
	return again != nil && again != m.shutdown && sameCode(again.Function, m.shutdown.Function) &&
		(again.Handle.Addr == m.shutdown.Handle.Addr || !p.takesHandle(again))
}

// cleansUp reports a culprit that was tearing something down, other than as one of libc's destructors.
func (p *process) cleansUp(m *misuse) bool {
	culprits, users, means := p.agents(m.culprit), p.agents(m.user), meansOf(m.culprit)
	sameThread := m.culprit.Thread == m.user.Thread
	depth := slices.IndexFunc(culprits, func(s spot) bool { return s.frame.Function == "main" })
	byMain, disposedByMain := depth == 0, depth > 0 && isDisposal(culprits[depth-1])
	userEnds := p.inTeardown(m.user) || slices.ContainsFunc(users, isCleanup)
	switch {
	case membersOutOfOrder(m) != nil, isCleanup(means) && !isStandard(means.frame):
		return true
	case sameThread && m.kind != trace.HarmFreedTwice && firstOf(culprits).name() == firstOf(users).name() &&
		m.shutdown == nil:
		// As in a loop that frees a node and then reads its link.
		return false
	case m.shutdown != nil && !m.shutdown.Frequent, p.release(m) != nil, p.stillClosing(m) != nil:
		return true
	case inGoFinalizer(m.culprit.Stack):
		return true
	case m.report == nil && p.inTeardown(m.culprit), slices.ContainsFunc(culprits, isCleanup):
		return true
	case userEnds && (byMain || slices.ContainsFunc(culprits, isDisposal)), disposedByMain:
		// Programs dispose of things all the time. It is a cleanup where main does it, or where teardown follows.
		return true
	case m.kind == trace.HarmUnmapped && inInterpreter(m.culprit.Stack):
		// Python unmaps only to close an mmap object.
		return true
	case collected(m):
		// So does Python. What native code still held was a callback, or was meant to last until its teardown.
		return userEnds || !sameThread || inCallback(m.user.Stack)
	case means.location != nil:
		// A container or a smart pointer has let go of what it owned.
		return byMain || userEnds || !sameThread
	case sameThread:
		return false
	}
	return byMain || p.waitsForUser(m)
}

var standardName = regexp.MustCompile(`^<?(std|core|alloc|__gnu_cxx|pybind11|nanobind)::`)

// isStandard reports a function of the containers and the smart pointers that every program is made of.
func isStandard(f trace.Frame) bool { return standardName.MatchString(f.Function) }

// calledCleanups returns the libraries' cleanups that the program's innermost function had called, innermost first.
func calledCleanups(a timeline.Act) []spot {
	all := allFrames(a.Stack)
	own := slices.Index(all, firstOf(spots(inner(a.Stack))))
	return slices.DeleteFunc(all[:max(own, 0)], func(s spot) bool {
		deletes := strings.HasPrefix(s.frame.Function, "std::default_delete<")
		return !isCleanup(s) && !deletes || s.module() == nil || s.module().Interpreter && !s.location.Interpreted
	})
}

// meansOf returns the one of those that says most, such as fclose or a destructor of Boost's. It may be zero.
func meansOf(a timeline.Act) spot { return mostTelling(calledCleanups(a)) }

// mostTelling returns the outermost of some functions that is no standard one, or else the outermost, or zero.
func mostTelling(found []spot) (outermost spot) {
	for _, s := range slices.Backward(found) {
		if !isStandard(s.frame) {
			return s
		}
		outermost = cmp.Or(outermost, s)
	}
	return outermost
}

// members is a destructor, and two others that it ran in this order.
type members struct{ owner, first, second spot }

// membersOutOfOrder returns the destructor in which the harm and the use were in two further destructors, or nil.
func membersOutOfOrder(m *misuse) *members {
	if m.culprit.Thread != m.user.Thread || m.culprit.Call != m.user.Call {
		return nil
	}
	first, second := destructorsOf(m.culprit), destructorsOf(m.user)
	for i, owner := range first {
		j := slices.IndexFunc(second, func(s spot) bool { return s.name() == owner.name() })
		if j < 0 || isPlumbing(owner.frame) {
			continue
		}
		if i > 0 && j > 0 && first[i-1].name() != second[j-1].name() {
			return &members{owner, mostTelling(first[:i]), mostTelling(second[:j])}
		}
		break
	}
	return nil
}

// destructorsOf returns the destructors that an act was in, innermost first. The one that libc
// called may be on no stack.
func destructorsOf(a timeline.Act) []spot {
	all := allFrames(a.Stack)
	if a.Call != nil && named(a.Call.Function) {
		all = append(all, startOf(a.Call.Function))
	}
	return slices.DeleteFunc(all, func(s spot) bool { return signOfName(s.frame.Function) != inDestructor })
}

// stillClosing returns a shutdown call that was given a handle inside the block before that was freed, if the user is
// the same library. Some only begin to close a handle, and finish on a later turn of their loop.
func (p *process) stillClosing(m *misuse) *timeline.ShutdownCall {
	for _, c := range slices.Backward(p.Shutdowns) {
		inBlock := m.isFree() && c.Handle.Addr-m.data.Addr < m.size
		if inBlock && c != m.shutdown && c.Finished && c.End <= m.culprit.Time &&
			firstOf(p.agents(m.user)).module() == moduleOf(c.Function) {
			return c
		}
	}
	return nil
}

func inGoFinalizer(s *trace.Stack) bool {
	return under(s, oneOf("runtime.runFinalizers", "runtime.runfinq", "runtime.runCleanups"))
}

// firstForeign returns the innermost location that is neither libc's nor an interpreter's native one, or nil.
func firstForeign(s *trace.Stack) *trace.Location {
	return find(locations(s), func(l *trace.Location) bool { return l.Module != nil && !l.Background() })
}

// inInterpreter reports a stack whose innermost code, outside libc, is an interpreter's.
func inInterpreter(s *trace.Stack) bool {
	l := find(locations(s), func(l *trace.Location) bool { return l.Module != nil && !system(l) })
	return l != nil && l.Module.Interpreter
}

// collected reports memory that Python freed by itself, and that native code then used.
func collected(m *misuse) bool {
	culprit, user := firstForeign(m.culprit.Stack), firstForeign(m.user.Stack)
	byPython := inInterpreter(m.culprit.Stack) && (culprit == nil || culprit.Interpreted)
	return m.isFree() && byPython && user != nil && !user.Interpreted
}

// inCallback reports native code that is calling Python through libffi, as it does a callback of ctypes or cffi.
func inCallback(s *trace.Stack) bool {
	all := locations(s)
	callees := all[:max(slices.Index(all, firstForeign(s)), 0)]
	return slices.ContainsFunc(callees, func(l *trace.Location) bool {
		return strings.HasPrefix(l.Module.Name(), "libffi")
	})
}

// waitsForUser reports a culprit that went on to join the user's thread, as one that stops it in the wrong order does.
func (p *process) waitsForUser(m *misuse) bool {
	return m.culprit.Thread != nil && slices.ContainsFunc(m.culprit.Thread.Joins, func(j *timeline.Join) bool {
		return j.Target == m.user.Thread && j.Time >= m.culprit.Time && calledFromSame(j.Stack, m.culprit.Stack)
	})
}

// calledFromSame reports two stacks that have a function in common, further in than a thread's outermost.
func calledFromSame(a, b *trace.Stack) bool {
	inA := spots(locations(a))
	return slices.ContainsFunc(spots(locations(b)), func(s spot) bool {
		return slices.ContainsFunc(inA[:max(len(inA)-1, 0)], func(other spot) bool { return other.name() == s.name() })
	})
}

// release returns the release of a runtime's object in which the harm was done, or nil.
func (p *process) release(m *misuse) *timeline.Use {
	for _, o := range p.Objects {
		if n := len(o.Releases); n > 0 && o.Destroyed {
			if r := &o.Releases[n-1]; r.Thread == m.culprit.Thread && r.Time <= m.culprit.Time && m.culprit.Time <= o.End {
				return r
			}
		}
	}
	return nil
}

// inTeardown reports an act in a phase of teardown, or after another thread had called exit.
func (p *process) inTeardown(a timeline.Act) bool {
	exiting := len(p.Exits) > 0 && p.Exits[0].Time <= a.Time
	return a.Thread != nil && (a.Call != nil || exiting || a.Thread.At(min(a.Time, a.Thread.End)).Phase.Teardown())
}

// ends reports an act in teardown, or under a cleanup of the program's own.
func (p *process) ends(a timeline.Act) bool {
	return p.inTeardown(a) || slices.ContainsFunc(p.agents(a), isCleanup)
}

// agents returns the program's functions in which something was done, innermost first and as far out as its teardown.
func (p *process) agents(a timeline.Act) []spot {
	if a.Call == nil {
		return spots(locations(a.Stack))
	}
	found := spots(inner(a.Stack))
	// A destructor that ends in a jump is on no stack.
	isDestructor := func(s spot) bool { return a.Call.Function != nil && s.location.Entry == a.Call.Function.Addr }
	if named(a.Call.Function) && !slices.ContainsFunc(found, isDestructor) {
		found = append(found, spots([]*trace.Location{a.Call.Function})...)
	}
	return found
}

var cleanupWords = oneOf(
	"shutdown", "shut", "stop", "close", "cleanup", "clean", "quit", "terminate", "term", "finalize", "finalise",
	"fini", "deinit", "deinitialize", "uninit", "uninitialize", "teardown", "tear", "destroy", "dispose", "unload", "exit",
	"dealloc", "del", "destruct", "destructor", "dtor", "finalizer", "fclose", "pclose", "closedir",
)

// isCleanup reports a destructor of the program's own, or a function whose name says that it ends something.
func isCleanup(s spot) bool {
	return signOfName(s.frame.Function) == inDestructor || slices.ContainsFunc(nameWords(s.frame.Function), cleanupWords)
}

var disposalWords = oneOf("free", "delete", "release", "unref", "done", "end", "finish", "clear", "reset")

// isDisposal reports a function whose name says that it gives something up, which need not be teardown.
func isDisposal(s spot) bool { return slices.ContainsFunc(nameWords(s.frame.Function), disposalWords) }
