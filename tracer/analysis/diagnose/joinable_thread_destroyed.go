package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// joinableThreadDestroyed: the destructor of std::thread calls std::terminate unless the thread has been
// joined or detached, even if it finished long ago. Other libraries' thread classes abort in the same place.
func joinableThreadDestroyed(p *process) []*draft {
	if p.victim == nil || p.end.Signal != sigABRT || p.selfJoin() != nil {
		return nil
	}
	if d := cmp.Or(standardThreadDestroyed(p), threadObjectDestroyed(p)); d != nil {
		return []*draft{p.blame(d, direct)}
	}
	return nil
}

// unjoinedThread is a std::thread that was destroyed while it was joinable.
type unjoinedThread struct {
	// holder is where its id was found. It and the thread may be nil.
	holder    *trace.Holder
	thread    *timeline.Thread
	destroyer spot
}

var dropsThread = oneOf("std::thread::~thread", "std::thread::operator=")

func standardThreadDestroyed(p *process) *draft {
	v := p.victim
	holder, unjoined := p.unjoinedHolder()
	byName := under(v.Stack, func(f string) bool { return dropsThread(short(f)) })
	tested := holder != nil && holder.Route == trace.RouteOperand
	// Merely holding an id shows little: the object may end in terminate for another reason. That
	// reason shows if it is an exception, and debug information would have named an inlined ~thread.
	guessed := holder != nil && p.thrown() == nil && innermost(v.Stack).frame.Line == 0
	if !byName && !tested && !guessed {
		return nil
	}
	f := unjoinedThread{holder, unjoined, innermost(v.Stack)}
	d := newDraft(f, p.stableDestroyer(f.destroyer))
	if holder != nil {
		d.cite(holder)
	}
	return d
}

// unjoinedHolder returns the id closest to the victim's hands of a thread that is still joinable,
// with that thread, or nil.
func (p *process) unjoinedHolder() (*trace.Holder, *timeline.Thread) {
	holders := evidenceOf[*trace.Holder](p, p.victim.Thread)
	slices.SortStableFunc(holders, func(a, b *trace.Holder) int { return cmp.Compare(a.Route, b.Route) })
	for _, h := range holders {
		if t := p.ThreadAt(h.Target, p.victim.Time); t != nil && !t.Detached && t.Joined == nil {
			return h, t
		}
	}
	return nil, nil
}

func (p *process) stableDestroyer(caller spot) string {
	if p.victim.Call != nil {
		return stableCall(p.victim.Call)
	}
	return caller.stable()
}

// runningThread is an object of a library's thread class, which was destroyed while its threads ran.
type runningThread struct {
	class      string
	destructor *trace.Location
	destroyer  spot
	running    []*timeline.ThreadCapture
}

var threadClassDestructor = regexp.MustCompile(`^(.*[Tt]hread)::~\w+$`)

// threadObjectDestroyed: the destructor of a library's thread class aborted while a thread that the
// class had started was alive.
func threadObjectDestroyed(p *process) *draft {
	if p.thrown() != nil || p.heapCorrupt() {
		return nil
	}
	calls := p.calls(p.victim)
	for i, l := range calls {
		match := threadClassDestructor.FindStringSubmatch(l.Symbol())
		if match == nil {
			continue
		}
		class := match[1]
		ofClass := func(function string) bool { return strings.HasPrefix(function, class+"::") }
		running := filter(p.captured(), func(c *timeline.ThreadCapture) bool {
			return c != p.victim && under(c.Thread.Created.Stack, ofClass)
		})
		// An abort under the program's own code, which the destructor has called, has a reason of its own.
		calledBack := slices.ContainsFunc(spots(calls[:i]), func(s spot) bool { return s.module() != l.Module })
		if len(running) == 0 || calledBack || library(l.Module) == "" {
			return nil
		}
		f := runningThread{class, l, firstOf(spots(calls[i+1:])), running}
		return newDraft(f, p.stableDestroyer(f.destroyer)).cite(judgement("the destructor aborted because of that thread"))
	}
	return nil
}
