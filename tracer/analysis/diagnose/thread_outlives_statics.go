package diagnose

import (
	"fmt"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// threadOutlivesStatics: exit does not stop the other threads. They run on while the
// handlers destroy the statics, and one that uses a static in that time crashes.
func threadOutlivesStatics(p *process) []*draft {
	l := p.crashLink()
	if l == nil {
		if p.victim != nil && p.victim.Phase < timeline.ExitHandlers {
			return drafted(afterLibraryHandlers(p))
		}
		return idleInRuins(p)
	}
	victim, culprit := p.victim.Thread, l.culprit
	if culprit.Thread == victim {
		return nil
	}
	when := fmt.Sprintf("%s after %s", p.since(l), l.deed())
	if !culprit.Finished {
		when = fmt.Sprintf("while %s was tearing it down", introduce(culprit))
	}
	d := l.draft()
	d.Title = "thread used a static that exit had destroyed"
	d.Summary = fmt.Sprintf("%s used %s%s %s on %s.%s Nothing had stopped the thread before the teardown began. %s",
		capital(thread(victim)), l.what(), p.user(l), when, thread(culprit.Thread), l.because(), p.diedOf(l))
	d.add(p.started(victim), p.began(culprit))
	if c := p.victim.Call; c != nil {
		d.add(ran(c, "%s began", destructor(c)))
	}
	d.Fix = fmt.Sprintf("stop and join the thread before exit, or never destroy %s.", variable(l.subject()))
	if victim.IsMain() {
		d.Fix = "let the worker ask the main thread to shut down, or end the process with _exit."
	}
	d.identity = append(d.identity, stableFunction(victim.Entry()))
	return []*draft{p.blame(d, l.claim)}
}

// idleInRuins notes the threads that were waiting inside a destroyed object when the process ended. They never woke.
func idleInRuins(p *process) []*draft {
	if !p.exited() || p.end == nil || p.end.Thread == nil {
		return nil
	}
	type place struct {
		module *trace.Module
		addr   uint64
	}
	waiters := map[place][]int{}
	for i, c := range p.captured() {
		if v := c.Wait.On.Variable; v != nil && !v.TLS && c.Thread != p.end.Thread {
			waiters[place{v.Module, v.Addr}] = append(waiters[place{v.Module, v.Addr}], i)
		}
	}
	var drafts []*draft
	for _, call := range p.end.Thread.Calls {
		v := call.Object.Variable
		destroyedStatic := v != nil && call.Finished && call.Kind == trace.ExitHandler
		if !destroyedStatic || len(waiters[place{v.Module, v.Addr}]) == 0 {
			continue
		}
		idle := waiters[place{v.Module, v.Addr}]
		c := p.end.Threads[idle[0]]
		d := &draft{stands: true, identity: []string{stableData(call.Object), stableFunction(c.Thread.Entry())}}
		d.Title, d.Count = "idle thread outlived the static that it waits in", len(idle)
		d.cite(call, c)
		d.Summary = fmt.Sprintf("%s was still waiting inside %s when exit destroyed that. It did not wake before the process ended.",
			capital(thread(c.Thread)), declared(call.Object))
		d.add(p.started(c.Thread), ran(call, "%s ran", destructor(call)), step(c.Thread, c.Time, innermost(c.Stack).frame, c.Stack, "still blocked %s", waiting(c)))
		d.Fix = "stop and join the thread in the destructor."
		d.Parties = append(callParties(call), routine(c.Thread))
		drafts = append(drafts, d)
	}
	return drafts
}
