package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// shutdownLink ties a crash to the shutdown call that ended what the victim was using.
type shutdownLink struct {
	culprit *timeline.ShutdownCall
	via     shutdownTie
	claim   claim
	// The rest is what the tie runs through, as far as it has that: a handle or a variable, how the victim
	// holds the handle, the function whose result was used, and the library that is built on the dead one.
	data   trace.Pointer
	hold   trace.Tie
	result *trace.Location
	above  *trace.Module
}

// shutdownTie says which of shutdownTies holds.
type shutdownTie uint8

const (
	viaHandle shutdownTie = iota
	viaFreedVariable
	viaClearedVariable
	viaInterpreterCode
	viaLibraryCode
	viaLibraryVariable
	viaResult
	viaLibraryAbove
	viaFreeMemory
)

// shutdownTies are the ways to tie a crash to a shutdown call, the most convincing first. Each returns
// nil if it does not hold.
var shutdownTies = []func(*process, *timeline.ShutdownCall) *shutdownLink{
	throughHandle(trace.TieOperand),
	throughHandle(trace.TieHeld),
	throughVariable,
	throughHandle(trace.TieReferrer),
	throughHandle(trace.TieOwned),
	insideDeadLibrary,
	throughDeadLibrary,
	refusedByDeadLibrary,
	aboveDeadLibrary,
	freeMemoryInLibrary,
}

// shutdownLink returns the best link from the crash to a shutdown call, or nil.
// Of calls that are tied in the same way, the latest is blamed.
func (p *process) shutdownLink() *shutdownLink {
	const maxSuspects = 256
	latest := slices.Clone(p.Shutdowns[max(0, len(p.Shutdowns)-maxSuspects):])
	suspects := slices.DeleteFunc(latest, func(c *timeline.ShutdownCall) bool {
		return moduleOf(c.Function) == nil || c.Thread == p.victim.Thread && !c.Finished
	})
	for _, tie := range shutdownTies {
		for _, c := range slices.Backward(suspects) {
			if l := tie(p, c); l != nil {
				l.culprit = outermost(c)
				return l
			}
		}
	}
	return nil
}

// outermost returns the call that the program made, where one library has passed a shutdown on to another.
func outermost(c *timeline.ShutdownCall) *timeline.ShutdownCall {
	for c.Parent != nil && c.Parent.Kind != trace.ShutdownInterpreter && library(moduleOf(c.Parent.Function)) != "" {
		all := locations(c.Stack)
		between := all[:max(0, len(all)-len(locations(c.Parent.Stack)))]
		if slices.ContainsFunc(between, func(l *trace.Location) bool { return l.Module != nil && l.Module.Main }) {
			break
		}
		c = c.Parent
	}
	return c
}

func throughHandle(tie trace.Tie) func(*process, *timeline.ShutdownCall) *shutdownLink {
	return func(p *process, c *timeline.ShutdownCall) *shutdownLink {
		stale := p.stale(c)
		if stale == nil || stale.Tie != tie || !p.handleGone(c, stale) {
			return nil
		}
		// Outside the library, an address that is still valid may be that of anything.
		if !stale.Freed && tie != trace.TieOwned && !p.crashedIn(c.Function.Module) {
			return nil
		}
		// Any live object may keep a pointer that it no longer follows.
		if tie == trace.TieReferrer && !p.crashedIn(c.Function.Module) {
			return nil
		}
		return &shutdownLink{via: viaHandle, hold: tie, data: c.Handle, claim: linked}
	}
}

// throughVariable: the failing operand came from a variable that the call's code frees or clears, or
// from the block that it held.
func throughVariable(p *process, c *timeline.ShutdownCall) *shutdownLink {
	if p.restarted(c) || !c.Kind.Teardown() || c.Frequent {
		return nil
	}
	effect, _ := p.effect(c.Function)
	for _, t := range effect.Touches {
		if t.Data.Variable == nil || t.Access&(trace.AccessFree|trace.AccessClear) == 0 {
			continue
		}
		via := viaClearedVariable
		if t.Access&trace.AccessFree != 0 {
			via = viaFreedVariable
		}
		for _, u := range p.operands() {
			inBlock := t.Value >= firstPage && u.Data.Variable == nil && u.Data.Addr-t.Value < blockSize && t.Value >= u.Floor
			if u.Data.Addr == t.Data.Addr || inBlock {
				return &shutdownLink{via: via, data: t.Data, claim: linked}
			}
		}
	}
	return nil
}

// insideDeadLibrary: the victim crashed in a library that had been shut down as a whole.
func insideDeadLibrary(p *process, c *timeline.ShutdownCall) *shutdownLink {
	if !p.libraryDown(c) || !p.crashedIn(c.Function.Module) {
		return nil
	}
	if c.Kind == trace.ShutdownInterpreter {
		return &shutdownLink{via: viaInterpreterCode, claim: likely}
	}
	// Some libraries start again by themselves when they are asked for a new handle.
	if p.mayHaveMadeHandle(c) && !p.usedFreeMemory() {
		return nil
	}
	return &shutdownLink{via: viaLibraryCode, claim: likely}
}

// throughDeadLibrary: the failing operand came from a variable of such a library, as when its headers have inline code.
func throughDeadLibrary(p *process, c *timeline.ShutdownCall) *shutdownLink {
	if !p.libraryDown(c) || p.mayHaveMadeHandle(c) {
		return nil
	}
	for _, u := range p.operands() {
		if v := u.Data.Variable; v != nil && v.Module == c.Function.Module {
			return &shutdownLink{via: viaLibraryVariable, data: u.Data, claim: likely}
		}
	}
	return nil
}

// refusedByDeadLibrary: such a library refused a call, and the victim used the null result or gave up on the error.
func refusedByDeadLibrary(p *process, c *timeline.ShutdownCall) *shutdownLink {
	if !p.libraryDown(c) {
		return nil
	}
	for _, r := range evidenceOf[*trace.Result](p, p.victim.Thread) {
		other := func(s *timeline.Startup) bool { return codeOf(s.Function) != codeOf(r.Function) }
		ofLibrary := moduleOf(r.Function) == c.Function.Module && codeOf(r.Function) != codeOf(c.Function)
		if ofLibrary && !slices.ContainsFunc(p.startsAfter(c), other) {
			return &shutdownLink{via: viaResult, result: r.Function, claim: likely}
		}
	}
	return nil
}

// aboveDeadLibrary: the victim crashed in a library that is built on such a library. ICU's collators, for
// one, live in libicui18n and point to data that u_cleanup frees in libicuuc. A null pointer
// could be anybody's mistake.
func aboveDeadLibrary(p *process, c *timeline.ShutdownCall) *shutdownLink {
	above := firstOf(p.failing()).module()
	if !p.libraryDown(c) || library(above) == "" || !above.Needs(c.Function.Module.Name()) {
		return nil
	}
	wild := p.end.Signal == sigSEGV && (p.end.Fault.Addr >= firstPage || p.end.Code != segvUnmapped)
	if !p.usedFreeMemory() && (!wild || p.mayHaveMadeHandle(c)) {
		return nil
	}
	return &shutdownLink{via: viaLibraryAbove, above: above, claim: likely}
}

// freeMemoryInLibrary: the library crashed on free memory after one of its handles had ended.
func freeMemoryInLibrary(p *process, c *timeline.ShutdownCall) *shutdownLink {
	if !p.mayHaveOwned(c) || !p.usedFreeMemory() || !p.crashedIn(c.Function.Module) {
		return nil
	}
	return &shutdownLink{via: viaFreeMemory, claim: possible}
}

// mayHaveOwned reports a call that can be taken to have freed other objects of its library along with its handle.
// Closing does that as a rule. Freeing is so common that it counts only where the library saw no other such call.
func (p *process) mayHaveOwned(c *timeline.ShutdownCall) bool {
	if c.Frequent || !p.takesHandle(c) {
		return false
	}
	rival := func(other *timeline.ShutdownCall) bool {
		return other != c && other.Finished && moduleOf(other.Function) == c.Function.Module
	}
	return c.Kind == trace.ShutdownClose || c.Kind == trace.ShutdownFree && !slices.ContainsFunc(p.Shutdowns, rival)
}

// operands returns the addresses that the failing operand came from.
func (p *process) operands() []*trace.Use {
	uses := evidenceOf[*trace.Use](p, p.victim.Thread)
	return filter(uses, func(u *trace.Use) bool { return u.Route == trace.RouteOperand })
}

func (p *process) usedFreeMemory() bool {
	return hasEvidence[*trace.Dangling](p, p.victim.Thread) || p.heapCorrupt()
}

// stale returns the victim's tie to the handle of a call, or nil.
func (p *process) stale(c *timeline.ShutdownCall) *trace.Stale {
	return find(evidenceOf[*trace.Stale](p, p.victim.Thread), func(s *trace.Stale) bool {
		return s.Handle == c.Handle.Addr && p.takesHandle(c)
	})
}

// takesHandle reports a function that is seen to use an address as its first argument. The
// register of one that takes none holds whatever was there, and may be passed on like an argument.
func (p *process) takesHandle(c *timeline.ShutdownCall) bool {
	effect, known := p.effect(c.Function)
	return known && c.Handle.Addr != 0 && effect.Argument != 0 && !p.endsLibrary(c)
}

// endsLibrary reports a call that shuts down a whole library, and not one of its handles.
func (p *process) endsLibrary(c *timeline.ShutdownCall) bool {
	if c.Kind == trace.ShutdownInterpreter {
		return true
	}
	// A null handle stands for the default one in libusb_exit and its like.
	if c.Kind == trace.ShutdownStop && c.Handle.Addr == 0 {
		return c.Teardown()
	}
	effect, known := p.effect(c.Function)
	return known && c.Teardown() && !effect.Follows
}

// handleGone reports that a call's handle is dead: it is free, or the call ends handles and no other
// can have taken its address.
func (p *process) handleGone(c *timeline.ShutdownCall, stale *trace.Stale) bool {
	endsHandles := c.Kind == trace.ShutdownClose || c.Kind == trace.ShutdownFree
	if endsHandles && !p.mayHaveMadeHandle(c) {
		return true
	}
	effect, _ := p.effect(c.Function)
	return stale.Freed && (c.Kind != trace.ShutdownStop || effect.Argument&trace.AccessFree != 0)
}

// libraryDown reports a library that a call had shut down for good. A program's own
// function is left out, since the program's module holds much more than what that ends.
func (p *process) libraryDown(c *timeline.ShutdownCall) bool {
	if c.Kind == trace.ShutdownInterpreter {
		return p.interpreterDown(c)
	}
	inLibrary := c.Function.Module != nil && !c.Function.Module.Main
	if !p.endsLibrary(c) || !inLibrary || p.restarted(c) {
		return false
	}
	// A library that counts its users stays up until the last has gone.
	users := 0
	for _, s := range p.Startups {
		earlier := s.Time < c.Time && moduleOf(s.Function) == c.Function.Module
		if earlier && startsLibrary(s) && stem(s.Function) == stem(c.Function) {
			users++
		}
	}
	for _, other := range p.Shutdowns {
		if codeOf(other.Function) == codeOf(c.Function) {
			users--
		}
	}
	return users <= 0
}

var (
	lastWord   = regexp.MustCompile(`([A-Z]?[a-z]+|[A-Z]+)(_?(v?\d+|[eE]x))?$`)
	startWords = regexp.MustCompile(`(?i)init|start|setup|genesis`)
)

// stem returns a function's name without its last word, which curl_global_init shares with curl_global_cleanup.
func stem(function *trace.Location) string {
	return strings.TrimRight(lastWord.ReplaceAllString(function.Symbol(), ""), "_:")
}

func startsLibrary(s *timeline.Startup) bool {
	return !s.Frequent && startWords.MatchString(lastWord.FindString(s.Function.Symbol()))
}

// startsAfter returns the starts in a call's library that came after it, other than one that the victim failed in.
func (p *process) startsAfter(c *timeline.ShutdownCall) []*timeline.Startup {
	return slices.DeleteFunc(slices.Clone(p.Startups), func(s *timeline.Startup) bool {
		return moduleOf(s.Function) != c.Function.Module || !s.Frequent && (s.Time < c.Time || p.failedIn(s))
	})
}

// failedIn reports a start that the victim had not returned from.
func (p *process) failedIn(s *timeline.Startup) bool {
	if p.victim == nil {
		return false
	}
	call := locations(s.Stack)
	returnsThere := func(l *trace.Location) bool { return l.Addr == call[1].Addr }
	return s.Thread == p.victim.Thread && len(call) == 2 && slices.ContainsFunc(locations(p.victim.Stack), returnsThere)
}

// restarted reports that a call's library was started again afterwards.
func (p *process) restarted(c *timeline.ShutdownCall) bool {
	return p.endsLibrary(c) && slices.ContainsFunc(p.startsAfter(c), startsLibrary)
}

// mayHaveMadeHandle reports that a call's library may have made a new handle afterwards, other than from the dead one.
func (p *process) mayHaveMadeHandle(c *timeline.ShutdownCall) bool {
	return slices.ContainsFunc(p.startsAfter(c), func(s *timeline.Startup) bool {
		return s.Argument == 0 || s.Argument != c.Handle.Addr || c.Handle.Variable != nil && startsLibrary(s)
	})
}

// crashedIn reports a victim that failed in a module, or in a library that the module had called.
// One that failed in a callback into the program is not in it any more.
func (p *process) crashedIn(m *trace.Module) bool {
	for _, l := range p.failingLocations() {
		switch {
		case l.Guessed || l.Module == nil || system(l):
		case l.Module == m:
			return true
		case l.Module.Main:
			return false
		}
	}
	return false
}
