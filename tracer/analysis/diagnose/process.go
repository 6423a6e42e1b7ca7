package diagnose

import (
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Linux's numbers for the signals of a crash.
const (
	sigILL  = 4
	sigTRAP = 5
	sigABRT = 6
	sigBUS  = 7
	sigFPE  = 8
	sigSEGV = 11
	sigSYS  = 31
)

const sigTERM = 15

var crashSignals = []int{sigILL, sigTRAP, sigABRT, sigBUS, sigFPE, sigSEGV, sigSYS}

// process is what the rules see: a process, how it ended, and its evidence.
type process struct {
	*timeline.Process
	// end is the last capture. It may be nil.
	end *timeline.Capture
	// victim is the thread that crashed, or nil.
	victim *timeline.ThreadCapture
	// rerun is nil unless --prove made the trace.
	rerun *trace.Rerun
	// hasChildren reports a child process that was alive at the last capture.
	hasChildren bool
	// standstill returns every process of a command that timed out with nothing left to move it, or else none.
	standstill func() []*process

	gaps      [2][]*trace.Gap
	evidence  map[*timeline.Thread][]trace.Event
	effects   map[code][]*trace.Effect
	tailCalls map[moment]*trace.TailCall
	unloads   map[*trace.Module]*timeline.Module
	// members has the names of the addresses in structs that the last capture refers to.
	members map[uint64]string

	link   *link
	linked bool
}

// code identifies a function. An address alone may serve one library after another.
type code struct {
	module *trace.Module
	addr   uint64
}

func codeOf(l *trace.Location) code {
	if l == nil {
		return code{}
	}
	return code{l.Module, l.Addr}
}

// place identifies a variable.
type place code

func placeOf(v *trace.Variable) place { return place{v.Module, v.Addr} }

type moment struct {
	thread *timeline.Thread
	time   time.Duration
}

func newProcess(tp *timeline.Process, gaps map[int][]*trace.Gap) *process {
	p := &process{
		Process: tp, end: tp.Final(), gaps: [2][]*trace.Gap{gaps[0], gaps[tp.PID]},
		evidence: map[*timeline.Thread][]trace.Event{}, effects: map[code][]*trace.Effect{},
		tailCalls: map[moment]*trace.TailCall{}, unloads: map[*trace.Module]*timeline.Module{},
		members: map[uint64]string{},
	}
	for _, x := range tp.Extras {
		switch e := x.Event.(type) {
		case *trace.Effect:
			p.effects[codeOf(e.Function)] = append(p.effects[codeOf(e.Function)], e)
		case *trace.TailCall:
			if p.end != nil && x.Capture == p.end && e.Time == p.end.Time {
				p.evidence[x.Thread] = append(p.evidence[x.Thread], e)
			} else {
				p.tailCalls[moment{x.Thread, e.Time}] = e
			}
		case *trace.Member:
			p.members[e.Addr] = e.Name
		default:
			if x.Capture == p.end {
				p.evidence[x.Thread] = append(p.evidence[x.Thread], e)
			}
		}
	}
	for _, m := range tp.Modules {
		if m.Unloaded != nil {
			p.unloads[m.Module] = m
		}
	}
	p.victim = p.findVictim()
	return p
}

// findVictim returns the thread that a crash killed, or whose handler of a crash ended the process, or nil.
func (p *process) findVictim() *timeline.ThreadCapture {
	if p.end == nil {
		return nil
	}
	t := p.end.Of(p.end.Thread)
	killed := p.end.Reason == trace.CaptureSignal && slices.Contains(crashSignals, p.end.Signal)
	handled := t != nil && t.Interrupted > 0 && p.failed()
	if !killed && !handled {
		return nil
	}
	return t
}

// evidenceOf returns a thread's evidence of one type from the last capture.
func evidenceOf[T trace.Event](p *process, t *timeline.Thread) []T {
	var found []T
	for _, e := range p.evidence[t] {
		if e, ok := e.(T); ok {
			found = append(found, e)
		}
	}
	return found
}

// hasEvidence reports whether a thread has any of one type.
func hasEvidence[T trace.Event](p *process, t *timeline.Thread) bool {
	return len(evidenceOf[T](p, t)) > 0
}

// failed reports a process that ended badly in any way.
func (p *process) failed() bool {
	return p.Outcome.Kind == trace.OutcomeSignal || p.Outcome.Kind == trace.OutcomeTimeout ||
		p.Outcome.Kind == trace.OutcomeExit && p.Outcome.Code != 0
}

// exited reports a process that ran to its end, so that what it had not done by then, it never would.
func (p *process) exited() bool { return p.Outcome.Kind == trace.OutcomeExit }

// captured returns the threads of the last capture.
func (p *process) captured() []*timeline.ThreadCapture {
	if p.end == nil {
		return nil
	}
	return p.end.Threads
}

// unloaded returns the module of a location, if it had been unmapped by a time.
func (p *process) unloaded(l *trace.Location, at time.Duration) *timeline.Module {
	if l == nil {
		return nil
	}
	if m := p.unloads[l.Module]; m != nil && m.Unloaded.Since <= at {
		return m
	}
	return nil
}

// effect returns all that is known of what a destructor's code does, and whether anything is.
// A forked child does not read again the code that its parent has read.
func (p *process) effect(function *trace.Location) (all trace.Effect, known bool) {
	key := codeOf(function)
	if _, ok := p.effects[key]; !ok {
		p.effects[key] = nil
		for q := p.Process; q.Forked && q.Parent != nil && len(p.effects[key]) == 0; q = q.Parent {
			for _, x := range q.Parent.Extras {
				if e, ok := x.Event.(*trace.Effect); ok && x.Capture == nil && codeOf(e.Function) == key {
					p.effects[key] = append(p.effects[key], e)
				}
			}
		}
	}
	effects := p.effects[key]
	if len(effects) == 0 {
		return all, false
	}
	if len(effects) > 1 {
		for _, e := range effects {
			all.Touches = append(all.Touches, e.Touches...)
			all.Argument |= e.Argument
			all.Reach = max(all.Reach, e.Reach)
			all.Follows = all.Follows || e.Follows
		}
		p.effects[key] = []*trace.Effect{&all}
	}
	return *p.effects[key][0], true
}

// running returns the destructors that the victim was in, innermost first.
func (p *process) running() []*timeline.Call {
	var calls []*timeline.Call
	if p.victim != nil {
		for c := p.victim.Call; c != nil; c = c.Parent {
			calls = append(calls, c)
		}
	}
	return calls
}

// locations returns a stack's locations, of which none is nil.
func locations(s *trace.Stack) []*trace.Location {
	if s == nil {
		return nil
	}
	if slices.Contains(s.Locations, nil) {
		return slices.DeleteFunc(slices.Clone(s.Locations), func(l *trace.Location) bool { return l == nil })
	}
	return s.Locations
}

// from returns the locations from an index outwards. A damaged trace may give any index.
func from(all []*trace.Location, i int) []*trace.Location { return all[min(max(i, 0), len(all)):] }

// under reports whether any function on a stack matches.
func under(s *trace.Stack, match func(function string) bool) bool {
	for _, l := range locations(s) {
		if !l.Guessed && slices.ContainsFunc(l.Frames, func(f trace.Frame) bool { return match(f.Function) }) {
			return true
		}
	}
	return false
}

// thrown returns the exception that the victim died of, or nil.
func (p *process) thrown() *timeline.Throw {
	for _, t := range slices.Backward(p.Throws) {
		if t.Thread == p.victim.Thread {
			if p.end.Signal == sigABRT && t.Call == p.victim.Call && p.end.Message == "" {
				return t
			}
			break
		}
	}
	return nil
}

// failing returns the victim's own frames, innermost first. Those of an exception are the ones that threw it.
func (p *process) failing() []spot {
	if t := p.thrown(); t != nil {
		if found := spots(inner(t.Stack)); len(found) > 0 {
			return found
		}
	}
	return spots(p.failingLocations())
}

// failingLocations returns the part of the victim's stack that failed: outside a handler of the fault,
// and inside its teardown.
func (p *process) failingLocations() []*trace.Location {
	all := locations(p.victim.Stack)
	if p.victim.Call != nil {
		all = inner(p.victim.Stack)
	}
	return from(all, p.victim.Interrupted)
}

// strippedEntry returns the function by which the victim entered the nameless code of a library, if
// it failed in such code. Two bugs in one stripped library differ in that.
func (p *process) strippedEntry() (entry spot, stripped bool) {
	found := p.failing()
	if first := firstOf(found); first.frame.Function != "" || library(first.module()) == "" {
		return spot{}, false
	}
	return firstNamed(found), true
}
