package stopping

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Part is a node of the tree that sums a critical path up: a place in which a thread spent time, or a function there.
// Below a place in which it waited are the places of the thread that it waited for.
type Part struct {
	Text  string
	Start time.Duration
	Times timeline.StateTimes
	// Step is the first that went into the part.
	Step Step
	// Code marks a function, whose position is Source.
	Code    bool
	Source  trace.Frame
	inlined bool
	// Parts are the longest first.
	Parts []*Part

	byText map[string]*Part
}

// Duration returns the time in all states.
func (p *Part) Duration() time.Duration { return p.Times.Sum() }

// Account sums steps up, and returns a root that has no text.
func Account(steps []Step) *Part {
	root, a := &Part{}, accountant{map[place]string{}, map[*trace.Location][]trace.Frame{}}
	for _, s := range steps {
		root.Times.Add(s.Times())
		a.add(root, s, nil)
	}
	root.sort()
	return root
}

// accountant remembers words, as many steps share them and finding them is slow.
type accountant struct {
	places map[place]string
	frames map[*trace.Location][]trace.Frame
}

type place struct {
	thread, awaited, waiter *timeline.Thread
	function                *trace.Location
	object                  *trace.Variable
	phase                   timeline.Phase
	joins, exits            bool
}

func (a accountant) add(parent *Part, s Step, waiter *timeline.Thread) {
	key := place{s.Thread, s.Awaited, waiter, s.Function(), nil, s.Phase, s.Span.Join != nil, s.exits()}
	if s.Call != nil {
		key.object = s.Call.Object.Variable
	}
	if a.places[key] == "" {
		a.places[key] = s.describe(waiter)
	}
	part := parent.add(a.places[key], s)
	for _, inner := range s.Steps {
		a.add(part, inner, s.Thread)
	}
	if s.Awaited != nil || s.Span.Join != nil {
		return
	}
	inside := s.Inside()
	for i, l := range inside.Frames {
		frames := a.name(l)
		for j, f := range frames {
			isPlace := i+j == 0 && inside.Anchored && f.Function == describe.Brief(l.Symbol())
			if !isPlace && (!part.Code || part.Text != f.Function) {
				part = part.add(f.Function, s)
				part.Code, part.Source, part.inlined = true, cmp.Or(part.Source, f), j > 0
			}
		}
	}
	if inside.System != "" {
		part.add(describe.Brief(inside.System), s).Code = true
	}
}

// name returns the frames of a location that a reader knows, outermost first. Code with no name goes by its file.
func (a accountant) name(l *trace.Location) []trace.Frame {
	frames, known := a.frames[l]
	if known {
		return frames
	}
	for _, f := range slices.Backward(l.Frames) {
		if f.Function != "" && !describe.Standard(f.Function, f.File) {
			f.Function = describe.Brief(f.Function)
			frames = append(frames, f)
		}
	}
	if len(l.Frames) == 0 && l.Module != nil && !l.Module.Main && !l.Signal {
		frames = []trace.Frame{{Function: l.Module.Name()}}
	}
	a.frames[l] = frames
	return frames
}

func (p *Part) add(words string, s Step) *Part {
	part := p.byText[words]
	if part == nil {
		if p.byText == nil {
			p.byText = map[string]*Part{}
		}
		part = &Part{Text: words, Start: s.Start, Step: s}
		p.byText[words], p.Parts = part, append(p.Parts, part)
	}
	part.Times.Add(s.Times())
	return part
}

func (p *Part) sort() {
	slices.SortStableFunc(p.Parts, func(a, b *Part) int { return cmp.Compare(b.Duration(), a.Duration()) })
	for _, part := range p.Parts {
		part.sort()
	}
}

func (s Step) exits() bool {
	p := s.Thread.Process
	return s.Kernel || s.Thread == p.Stopper() && s.Start >= Until(p)
}

// Place names the destructor, shutdown call or signal handler of a stretch, or returns "".
func (s Stretch) Place() string {
	switch n := len(s.Spans); {
	case n > 0 && s.Spans[n-1].Signal != nil:
		return "signal handler " + describe.Brief(s.Function().Symbol())
	case n > 0:
		return describe.Brief(s.Function().Symbol())
	case s.Call != nil:
		return describe.Call(s.Call)
	}
	return ""
}

// wait says whom a step waits for, as in `joining thread 2`, or returns "".
func (s Step) wait() string {
	switch {
	case s.Span.Join != nil:
		return "joining " + describe.Thread(s.Awaited)
	case s.Awaited == nil:
		return ""
	case s.Inferred:
		return "for " + Who(s.Awaited, s.Thread.Process) + " (inferred)"
	}
	return "for " + Who(s.Awaited, s.Thread.Process)
}

// Who names a thread for a reader who has a process in mind.
func Who(t *timeline.Thread, in *timeline.Process) string {
	process := fmt.Sprintf("%s (pid %d)", t.Process.Name(), t.Process.PID)
	switch {
	case t.Process == in:
		return describe.Thread(t)
	case t.IsMain():
		return process
	}
	return describe.Thread(t) + " of " + process
}

// describe puts the place of a step into words. Waiter is the thread that waits for it, or nil.
func (s Step) describe(waiter *timeline.Thread) string {
	words, place := s.wait(), s.Place()
	if words != "" && s.Span.Join == nil {
		words = "waiting " + words
	}
	switch {
	case words != "" && place != "":
		words += " in " + place
	case words != "":
	case place != "":
		words = place
	case s.exits():
		words = "exit itself"
	case waiter == nil:
		return describe.Thread(s.Thread) + " before exit"
	default:
		return Who(s.Thread, waiter.Process)
	}
	if waiter != nil {
		return Who(s.Thread, waiter.Process) + ": " + words
	}
	return words
}

// most returns the part that has more than half of this one's time, or nil.
func (p *Part) most() *Part {
	if len(p.Parts) > 0 && p.Parts[0].Duration() > p.Duration()/2 {
		return p.Parts[0]
	}
	return nil
}

// Hot names the innermost function that took most of a place's time, as in "fsync under write_index", and returns
// that time. If there is none it names the place, or returns "".
func (p *Part) Hot() (string, time.Duration) {
	inner, outer, took := p.Step.Place(), "", p.Duration()
	caller := inner
	for part := p.most(); part != nil && part.Code && part.Duration() > p.Duration()/2; part = part.most() {
		inner, outer, took = part.Text, caller, part.Duration()
		if !part.inlined {
			caller = part.Text
		}
	}
	if outer != "" {
		inner += " under " + outer
	}
	return inner, took
}

// Sentence follows the longest part of an account to its end. It returns "" if that adds nothing to the part's text.
func (p *Part) Sentence() string {
	if len(p.Parts) == 0 || p.Parts[0].most() == nil {
		return ""
	}
	part := p.Parts[0]
	s := describe.Thread(part.Step.Thread)
	for ; part.Step.wait() != ""; part = part.Parts[0] {
		s += " waited " + describe.Duration(part.Duration()) + " " + part.Step.wait()
		if len(part.Parts) == 0 {
			return s + "."
		}
		if next := part.Parts[0].Step.Thread; next == part.Step.Awaited {
			s += ", which"
		} else {
			s += ", before which " + Who(next, part.Step.Thread.Process)
		}
	}
	where, took := part.Hot()
	if where == "" {
		return s + " took " + describe.Duration(took) + "."
	}
	return s + " spent " + describe.Duration(took) + " in " + where + "."
}
