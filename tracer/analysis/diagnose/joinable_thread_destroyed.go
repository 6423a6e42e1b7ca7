package diagnose

import (
	"cmp"
	"fmt"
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
	d := &draft{}
	d.Title = "a std::thread was destroyed before it was joined"
	held, container := "its thread", "a std::thread"
	if holder != nil {
		d.cite(holder)
		held = thread(unjoined)
		if holder.Data.Variable != nil && (v.Call == nil || v.Call.Object.Variable == nil) {
			container += " in " + declared(holder.Data)
		}
	}
	d.say("%s destroyed %s although %s had been neither joined nor detached, so the C++ library called std::terminate.",
		p.destroyerOfThread(d, innermost(v.Stack)), container, held)
	d.say("The process died there with SIGABRT.")
	d.Fix = "stop and join the thread in its owner's destructor, or use std::jthread."
	if holder == nil {
		return d
	}
	d.add(p.started(unjoined))
	if !unjoined.AliveAt(v.Time) {
		d.add(leftUnjoined(unjoined))
	}
	d.Parties = append(append(d.Parties, dataParties(holder.Data)...), routine(unjoined))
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

// destroyerOfThread names who destroyed the thread object, and gives the draft its identity and first steps.
func (p *process) destroyerOfThread(d *draft, caller spot) string {
	who := cmp.Or(caller.placed(), "the program")
	d.identity = []string{caller.stable()}
	if c := p.victim.Call; c != nil {
		who = introduce(c)
		d.identity, d.Parties = []string{stableCall(c)}, callParties(c)
		d.add(p.began(c), ran(c, "%s began", destructor(c)))
	}
	if !p.victim.Thread.IsMain() {
		return fmt.Sprintf("On %s, %s", thread(p.victim.Thread), who)
	}
	return who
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
		running := slices.DeleteFunc(slices.Clone(p.captured()), func(c *timeline.ThreadCapture) bool {
			return c == p.victim || !under(c.Thread.Created.Stack, func(f string) bool {
				return strings.HasPrefix(f, class+"::")
			})
		})
		// An abort under the program's own code, which the destructor has called, has a reason of its own.
		calledBack := slices.ContainsFunc(spots(calls[:i]), func(s spot) bool { return s.module() != l.Module })
		if len(running) == 0 || calledBack || library(l.Module) == "" {
			return nil
		}
		d := &draft{}
		d.cite(judgement("the destructor aborted because of that thread"))
		d.Title = "a thread object was destroyed while its thread was running"
		who := p.destroyerOfThread(d, firstOf(spots(calls[i+1:])))
		d.say("%s destroyed a %s while %s was still running, and %s aborted.",
			who, short(class), d.describe(threadsOf(running)), function(l))
		d.say("%s", p.died())
		d.add(p.started(running[0].Thread), atCapture(running[0], "still %s", doing(running[0])))
		d.Fix = "tell the thread to stop, and wait for it, before its object is destroyed."
		d.Parties = append(d.Parties, l.Symbol())
		return d
	}
	return nil
}
