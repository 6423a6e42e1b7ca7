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

var phaseNames = map[timeline.Phase]string{
	timeline.TLSDestructors: "destroying its thread_local objects",
	timeline.KeyDestructors: "running its key destructors",
	timeline.ExitHandlers:   "running the exit handlers",
	timeline.ELFDestructors: "running the ELF destructors",
	timeline.InDlclose:      "in dlclose",
}

// crashInTeardown: a thread crashed while it or another was tearing down. This says
// where teardown had got to, and is the finding only when no rule names a cause.
func crashInTeardown(p *process) []*draft {
	if p.victim == nil {
		return crashUnseen(p)
	}
	v := p.victim
	if j := p.selfJoin(); j != nil && !p.tearsDown(v) {
		return drafted(p.joinedInDestructor(j))
	}
	tearing := v
	if !p.tearsDown(v) {
		// Another thread's own destructors are no reason for this one to crash, once they are over.
		i := slices.IndexFunc(p.captured(), func(c *timeline.ThreadCapture) bool {
			return p.tearsDown(c) && (c.Call != nil || c.Phase >= timeline.ExitHandlers)
		})
		if i < 0 {
			return crashInWorkerCleanup(p)
		}
		tearing = p.end.Threads[i]
	}
	d := &draft{identity: []string{stableCall(v.Call)}}
	d.Title = "crash during teardown"
	d.cite(p.end, tearing)
	d.Summary = capital(thread(v.Thread)) + " crashed"
	if found := p.failing(); len(found) > 0 && (v.Call == nil || found[0].name() != function(v.Call.Function)) {
		d.Summary += " in " + found[0].placed()
	}
	if v.Call == nil {
		d.identity = append(d.identity, innermost(v.Stack).stable())
	}
	switch {
	case tearing == v && v.Phase < timeline.TLSDestructors:
		d.Summary += p.duringShutdown(d)
	case tearing == v && v.Phase == timeline.InDlclose:
		d.Summary += " during dlclose"
	case tearing == v && v.Phase >= timeline.ExitHandlers:
		d.Summary += " during exit"
	case tearing == v:
		d.Summary += " as it was ending"
	default:
		d.Summary += fmt.Sprintf(" while %s was %s", thread(tearing.Thread), phaseNames[tearing.Phase])
	}
	if c := tearing.Call; c != nil {
		d.Summary += ", in " + introduce(c)
		d.add(p.registered(c), p.began(c), ran(c, "%s began", destructor(c)))
		d.Parties = callParties(c)
	} else if len(p.Exits) > 0 {
		d.add(p.exiting(p.Exits[0]))
	}
	d.Summary += ". " + p.died()
	if j := p.selfJoin(); j != nil {
		d.cite(j)
		d.Title = "teardown tried to join the thread that it runs on"
		d.Summary += " The destructor tried to join its own thread, which fails with EDEADLK."
		d.add(p.did(j.Act, "tried to join %s from that very thread", briefly(j.Thread)))
		d.Fix = selfJoinFix
		return []*draft{p.blame(d, likely)}
	}
	d.Summary += p.lead() + " Nothing ties the crash to an earlier destructor"
	done := slices.DeleteFunc(slices.Clone(tearing.Thread.Calls), func(c *timeline.Call) bool {
		return !c.Finished || moduleOf(c.Function) == nil || c.Function.Module.System ||
			c.Kind == trace.ELFDestructor && generated.MatchString(c.Function.Symbol())
	})
	if len(done) > 0 {
		d.Summary += fmt.Sprintf(" (%d had finished)", len(done))
	}
	d.Summary += "."
	for _, c := range done[max(0, len(done)-2):] {
		d.add(ran(c, "%s ran", destructor(c)))
	}
	for _, c := range p.Shutdowns[max(0, len(p.Shutdowns)-2):] {
		if c.Finished && c.Teardown() {
			d.add(p.shutdownStep(c, ""))
		}
	}
	if t := p.thrown(); t != nil {
		d.add(p.did(t.Act, "raised %s", short(t.Type)))
	}
	d.Fix = "start from the crashing frame. If its data looks destroyed, see what ran before it with ortrace ui."
	return []*draft{p.blame(d, context)}
}

// duringShutdown says which shutdown the victim was in, and adds the step of its call.
func (p *process) duringShutdown(d *draft) string {
	c := p.victim.Thread.ShutdownAt(p.victim.Time)
	if c == nil && p.Stop != nil {
		return fmt.Sprintf(" %s after %s had asked the process to stop", describe.Duration(p.victim.Time-p.Stop.Time),
			trace.SignalName(p.Stop.Number))
	}
	if c == nil {
		return " during shutdown"
	}
	d.add(p.shutdownStep(c, ""))
	d.Parties = append(d.Parties, c.Function.Symbol())
	return " during " + function(c.Function)
}

const selfJoinFix = "let the thread ask another to shut down, or detach it when it is the one that runs the destructor."

// selfJoin returns the victim's attempt to join itself in what it is still running, if it aborted after one.
func (p *process) selfJoin() *timeline.Join {
	v := p.victim
	if len(v.Thread.Joins) == 0 || p.end.Signal != sigABRT {
		return nil
	}
	j := v.Thread.Joins[len(v.Thread.Joins)-1]
	// Outside libc's destructors, only the stack shows that the abort is still in the function that joined.
	joiner := func(s spot) bool { return s.name() == innermost(j.Stack).name() }
	stillThere := v.Call != nil || slices.ContainsFunc(p.failing(), joiner)
	if j.Target != v.Thread || j.Call != v.Call || !stillThere {
		return nil
	}
	return j
}

// joinedInDestructor: a thread dropped the last reference to the object that owns it, whose cleanup then joined it.
func (p *process) joinedInDestructor(j *timeline.Join) *draft {
	found := spots(locations(j.Stack))
	if !slices.ContainsFunc(allFrames(j.Stack), isCleanup) {
		return nil
	}
	d := &draft{identity: []string{"self", firstOf(found).stable()}}
	d.cite(j, judgement("the abort came of the failed join"))
	d.Title, d.Fix = "teardown tried to join the thread that it runs on", selfJoinFix
	d.say("%s ran %s, which tried to join that very thread. That fails with EDEADLK.", thread(j.Thread),
		cmp.Or(route(found), "a destructor"))
	d.say("%s", p.died())
	d.add(p.started(j.Thread), p.did(j.Act, "tried to join %s from that very thread", briefly(j.Thread)))
	return p.blame(d, likely)
}

// lead is a sentence, with a space before it, on what may have caused a crash without leaving an event.
func (p *process) lead() string {
	if len(evidenceOf[*trace.Dangling](p, p.victim.Thread)) > 0 {
		var names []string
		cleanups, _ := p.passedCleanups()
		for _, c := range cleanups {
			names = append(names, function(c.Function))
		}
		if len(names) > 0 {
			return fmt.Sprintf(" It used a block of the heap that had been freed, after %s had run.", describe.Some(names, 4))
		}
		return " It used a block of the heap that had been freed."
	}
	for _, r := range evidenceOf[*trace.Release](p, p.victim.Thread) {
		if r.Null && r.Access&trace.AccessClear != 0 {
			return fmt.Sprintf(" It read %s, which was NULL. %s frees and clears that, and may have run before.",
				variable(r.Data), placed(r.Function))
		}
	}
	if c := p.victim.Call; c != nil && c.Kind == trace.KeyDestructor && strings.Contains(p.end.Message, "double free") {
		return " A key's value that is freed by hand must also be taken out of the key."
	}
	return ""
}

// tearsDown reports a captured thread in a teardown phase. One whose return from dlclose may have been lost
// needs its stack to agree.
func (p *process) tearsDown(c *timeline.ThreadCapture) bool {
	if c.Phase == timeline.InDlclose && p.blind(c.Thread.Phases[len(c.Thread.Phases)-1].Start) {
		return under(c.Stack, oneOf("dlclose"))
	}
	return c.Phase.Teardown()
}

// crashUnseen is for a crash of which there is no capture: only the destructor that never returned is known.
func crashUnseen(p *process) []*draft {
	if p.Outcome.Kind != trace.OutcomeSignal || !slices.Contains(crashSignals, p.Outcome.Signal) ||
		len(p.Exits) == 0 || p.Exits[0].Thread == nil {
		return nil
	}
	exit := p.Exits[0]
	d := &draft{claim: context, identity: []string{stableName(p.FileName())}}
	d.Title = "crash during teardown"
	d.cite(p.Outcome, exit)
	d.Summary = fmt.Sprintf("The process died with %s while %s was in exit", trace.SignalName(p.Outcome.Signal),
		thread(exit.Thread))
	d.add(p.exiting(exit))
	if c := exit.Thread.At(exit.Thread.End).Call; c != nil {
		d.Summary += ", in " + introduce(c)
		d.add(ran(c, "%s began", destructor(c)))
		d.identity, d.Parties = []string{stableCall(c)}, callParties(c)
	}
	d.Summary += ". The trace has no stacks of that moment."
	d.Fix = "trace it again with --backend ptrace, which holds a dying process for a look."
	d.Parties = append(d.Parties, p.Name())
	return []*draft{d}
}
