package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// link ties a crash to the destructor that tore down what the victim was using.
//
// Every destructor that has run leaves damage: its object, the variables that its code frees or
// clears, and the blocks that those pointed to. Every address that the victim refers to has a
// route, from the very operand that faulted down to a mention in a function that it had called.
// A link is an address in a damaged range, and its score is the sum of the two weights.
type link struct {
	culprit *timeline.Call
	// data is what was torn down, and harm how.
	data  trace.Pointer
	harm  harm
	use   *trace.Use
	score int
	// by is the destructor that used the data. It is the victim's running one, which may be nil, unless the harm showed only later.
	by *timeline.Call
	// part reports that the culprit freed only something that the data leads to.
	part bool
	// through is the function that did the harm, where the culprit is taken to have called it through a pointer.
	through *trace.Location
	// eliminated reports a culprit that was picked because no other destructor fits.
	eliminated bool
}

// harm is what a destructor did to a range of memory.
type harm uint8

const (
	destroyed harm = iota
	freed
	cleared
	written
	// freedBlock is memory that the data pointed to.
	freedBlock
	// freedNeighbour is another field of a variable that was freed in part, as the end of a vector is.
	freedNeighbour
)

var (
	harmWeights  = [...]int{destroyed: 30, freed: 30, cleared: 22, written: 8, freedBlock: 24, freedNeighbour: 18}
	routeWeights = [...]int{trace.RouteOperand: 40, trace.RouteHeld: 25, trace.RouteCode: 15, trace.RouteCallee: 8}
)

const (
	// leastScore lets a write alone count only for the failing operand, and a distant mention only for a destroyed object.
	leastScore = 35
	// closeScore is reached by the failing operand, or by a destroyed object in the victim's hands.
	closeScore = 52
	// blockSize is how far into a freed block of unknown size a pointer is taken to belong to it.
	blockSize = 256
	// firstPage holds no data. Below it, a word is a number.
	firstPage = 1 << 16
	// segvUnmapped is the si_code of a fault at an address with no mapping.
	segvUnmapped = 1
)

func (l *link) claim() claim {
	if l.score >= closeScore {
		return linked
	}
	return likely
}

// crashLink returns the best link for the crash, or nil.
func (p *process) crashLink() *link {
	if p.linked || p.victim == nil {
		return p.link
	}
	p.linked = true
	uses := slices.DeleteFunc(evidenceOf[*trace.Use](p, p.victim.Thread), func(u *trace.Use) bool {
		return int(u.Route) >= len(routeWeights) || libraryOwns(u.Data.Variable)
	})
	slices.SortStableFunc(uses, func(a, b *trace.Use) int { return cmp.Compare(a.Data.Addr, b.Data.Addr) })
	var unmapped *link
	// Handlers that share a function share its effect, which is judged for the last of them.
	judged := map[code]bool{}
	for _, c := range slices.Backward(p.suspects()) {
		var part bool
		consider := func(start, size uint64, data trace.Pointer, h harm, weight int) {
			if h == freedBlock && start >= firstPage && p.inFreedMapping(start) && (unmapped == nil || start > unmapped.use.Data.Addr) {
				unmapped = &link{culprit: c, data: data, harm: h, use: &trace.Use{Data: trace.Pointer{Addr: start}}, score: leastScore, by: p.victim.Call}
			}
			i := sort.Search(len(uses), func(i int) bool { return uses[i].Data.Addr >= start })
			for ; i < len(uses) && uses[i].Data.Addr-start < size; i++ {
				// What was allocated next is no part of a freed block.
				if h != freedBlock || start >= uses[i].Floor {
					p.weigh(&link{culprit: c, data: data, harm: h, use: uses[i], score: weight, by: p.victim.Call, part: part})
				}
			}
		}
		effect, known := p.effect(c.Function)
		object := c.Object.Addr >= firstPage && c.Kind != trace.KeyDestructor
		if object {
			consider(c.Object.Addr, objectSize(c, effect.Reach), c.Object, destroyed, 0)
			if !known || effect.Argument&trace.AccessFree != 0 {
				consider(c.Held[0], blockSize, c.Object, freedBlock, -2)
			}
		}
		if judged[codeOf(c.Function)] {
			continue
		}
		judged[codeOf(c.Function)] = true
		for _, t := range effect.Touches {
			// What the destructor of an object does to other data is a side effect.
			weight := 0
			if object {
				weight = -4
			}
			part = t.Part
			p.considerTouch(t, func(start, size uint64, h harm) { consider(start, size, t.Data, h, weight) })
		}
	}
	if p.link == nil {
		p.link = cmp.Or(unmapped, p.corruption(), p.dispatched(), p.dangling())
	}
	return p.link
}

// heapCorrupt reports an abort by malloc or free, which comes whenever they notice the harm.
func (p *process) heapCorrupt() bool {
	return p.victim != nil && slices.ContainsFunc([]string{"free", "alloc", "corrupt", "tcache", "munmap_chunk"}, func(word string) bool {
		return strings.Contains(p.end.Message, word) && !strings.Contains(p.end.Message, "Assertion `")
	})
}

// corruption links a corrupt heap to a destructor that frees what is in the object of an earlier one, as adding to a dead container does.
func (p *process) corruption() *link {
	const maxDestroyed = 4096
	if !p.heapCorrupt() {
		return nil
	}
	calls := p.suspects()
	calls = calls[max(0, len(calls)-maxDestroyed):]
	judged := map[code]bool{}
	for i, later := range slices.Backward(calls) {
		if later.Thread != p.victim.Thread || judged[codeOf(later.Function)] {
			continue
		}
		judged[codeOf(later.Function)] = true
		effect, _ := p.effect(later.Function)
		for _, t := range effect.Touches {
			if t.Access&trace.AccessFree == 0 || t.Data.Variable == nil || libraryOwns(t.Data.Variable) {
				continue
			}
			for _, c := range calls[:i] {
				own, _ := p.effect(c.Function)
				if c.Object.Addr >= firstPage && codeOf(c.Function) != codeOf(later.Function) && t.Data.Addr-c.Object.Addr < objectSize(c, own.Reach) {
					return &link{culprit: c, data: c.Object, harm: destroyed, use: &trace.Use{}, score: leastScore, by: later}
				}
			}
		}
	}
	return nil
}

// since returns how long after the harm the data was used.
func (p *process) since(l *link) string {
	if l.by != p.victim.Call {
		return duration(l.by.Start - l.culprit.End)
	}
	return duration(p.victim.Time - l.culprit.End)
}

// diedOf is the sentence on how the process died of a link.
func (p *process) diedOf(l *link) string {
	if l.by != p.victim.Call {
		return "That corrupted the heap. " + strings.Replace(p.died(), "there", "later", 1)
	}
	return p.died()
}

// considerTouch reports the ranges that one access of a destructor has harmed.
func (p *process) considerTouch(t trace.Touch, consider func(start, size uint64, h harm)) {
	size := uint64(8)
	if p.Arch == "i386" {
		size = 4
	}
	h := written
	switch {
	case t.Access&trace.AccessFree != 0:
		h = freed
		consider(t.Value, blockSize, freedBlock)
	case t.Access&trace.AccessClear != 0:
		h = cleared
	case t.Access&trace.AccessWrite == 0:
		return
	}
	v := t.Data.Variable
	if v != nil && v.Size > 0 {
		size = min(size, v.Size)
	} else if h != freed {
		size = 1 // The next byte may be another variable's.
	}
	consider(t.Data.Addr, size, h)
	if v != nil && !v.TLS && h == freed && p.mayBeNeighbour(t) {
		consider(v.Addr, v.Size, freedNeighbour)
	}
}

// mayBeNeighbour reports whether freeing one field of a variable can explain a crash on another. Freeing
// leaves the other as it was, so that must point to free memory, unless a loop has cleared a whole array.
func (p *process) mayBeNeighbour(t trace.Touch) bool {
	nullFault := p.end.Signal == sigSEGV && p.end.Code == segvUnmapped && p.end.Fault.Addr < firstPage
	array := strings.HasSuffix(t.Data.Variable.Type, "]") || strings.HasPrefix(t.Data.Variable.Type, "std::array<")
	return !nullFault || array && t.Access&trace.AccessClear != 0 || p.usedFreeMemory()
}

// weigh scores a link, and keeps it if it is the best so far. Of equals the latest destructor wins.
func (p *process) weigh(l *link) {
	u := l.use
	if l.harm == freedBlock && (u.Data.Variable != nil || u.Route > trace.RouteHeld) {
		return
	}
	// That a destructor is handed its own object does not show that it uses a field which another has changed.
	if c := p.victim.Call; c != nil && u.Route == trace.RouteHeld && u.Data.Addr == c.Object.Addr && l.harm != destroyed && l.harm != freedBlock {
		return
	}
	if l.score += harmWeights[l.harm] + routeWeights[u.Route]; l.score < leastScore {
		return
	}
	if c := p.victim.Call; c != nil && c.Held[0] >= firstPage && c.Held[0] == l.culprit.Held[0] {
		l.score += 3
	}
	// A frame nearer to the crash decides between links that are otherwise alike.
	if best := p.link; best == nil || l.score*4-min(u.Frame, 20) > best.score*4-min(best.use.Frame, 20) {
		p.link = l
	}
}

// inFreedMapping reports whether the fault may be in a large block that starts at an address, which free gives back to the kernel.
func (p *process) inFreedMapping(start uint64) bool {
	const largest, page = 64 << 20, 4096
	// malloc puts its header of two words at the start of such a mapping.
	return p.end.Signal == sigSEGV && p.end.Code == segvUnmapped && start%page <= 16 && p.end.Fault.Addr-start < largest
}

// suspects returns, in order of time, the destructors whose damage still stood when the victim crashed.
func (p *process) suspects() []*timeline.Call {
	rebuilt := map[uint64]*timeline.Registration{}
	for _, r := range slices.Concat(p.Handlers, p.victim.Thread.Registrations) {
		rebuilt[r.Object.Addr] = r
	}
	var calls []*timeline.Call
	for _, t := range p.Threads {
		mine := t == p.victim.Thread
		for _, c := range t.Calls {
			shared := c.Kind == trace.ExitHandler || c.Kind == trace.ELFDestructor
			if mine && !c.Finished || !shared && (!mine || c.Kind != trace.TLSDestructor) || p.unloaded(c.Function, p.victim.Time) != nil && c.Object.Addr == 0 {
				continue
			}
			if r := rebuilt[c.Object.Addr]; c.Object.Addr == 0 || r == nil || r.Time <= c.Start {
				calls = append(calls, c)
			}
		}
	}
	slices.SortStableFunc(calls, func(a, b *timeline.Call) int { return cmp.Compare(a.Start, b.Start) })
	return calls
}

// objectSize returns the extent of a destructor's object. Without a symbol, it is as much as the destructor uses.
func objectSize(c *timeline.Call, reach uint64) uint64 {
	if v := c.Object.Variable; v != nil && v.Size > 0 && (v.TLS || v.Addr == c.Object.Addr) {
		return v.Size
	}
	if m := moduleOf(c.Function); m != nil && m.System {
		return 32 // The C++ library's own destructor is not read. This is the size of its string.
	}
	return max(reach, 1)
}

// rustStd matches a symbol of Rust's standard library that could not be demangled.
var rustStd = regexp.MustCompile(`^_R\w*?_3std\d`)

// libraryOwns reports a variable of a language's own library, which copes with being used late.
func libraryOwns(v *trace.Variable) bool {
	return v != nil && (v.Module != nil && v.Module.System || strings.HasPrefix(v.Name, "std::") || rustStd.MatchString(v.Name))
}

// subject returns what was torn down: the object that the destructor belongs to, if the data is part of it.
func (l *link) subject() trace.Pointer {
	if v, o := l.data.Variable, l.culprit.Object; v != nil && o.Variable != nil && v.Addr == o.Variable.Addr && v.Module == o.Variable.Module {
		return o
	}
	return l.data
}

// own reports that what was torn down is the culprit's own object.
func (l *link) own() bool { return l.subject() == l.culprit.Object && l.data.Addr != 0 }

// what names what the victim used.
func (l *link) what() string {
	if l.data.Addr == 0 {
		return "a block of the heap"
	}
	if l.harm == freedBlock {
		return "memory that belonged to " + declared(l.subject())
	}
	return declared(l.subject())
}

// verb says what the culprit did, in the past tense.
func (l *link) verb() string {
	switch {
	case l.own() && l.harm != freedBlock:
		return "destroyed"
	case l.harm == cleared:
		return "cleared"
	case l.harm == written:
		return "changed"
	case l.part:
		return "freed part of"
	}
	return "freed"
}

// deed says what the culprit had done, in a sentence that has just named what it did that to.
func (l *link) deed() string {
	if l.own() {
		return "it had been " + l.verb()
	}
	return fmt.Sprintf("%s had %s it", introduce(l.culprit), l.verb())
}

// step is the culprit's step.
func (l *link) step() trace.Step {
	who := function(l.culprit.Function)
	if l.through != nil {
		return ran(l.culprit, "%s ran, and made calls through pointers", destructor(l.culprit))
	}
	if l.own() && (!named(l.culprit.Function) || generated.MatchString(who) || isPlumbing(source(l.culprit.Function)) && l.culprit.Object.Variable != nil && l.culprit.Object.Variable.Type != "") {
		return ran(l.culprit, "%s was destroyed", variable(l.subject()))
	}
	return ran(l.culprit, "%s %s %s", who, l.verb(), variable(l.subject()))
}

// draft starts the finding for a link.
func (l *link) draft() *draft {
	d := &draft{identity: []string{cmp.Or(stableData(l.subject()), stableCall(l.culprit))}}
	d.Parties = append(dataParties(l.subject()), callParties(l.culprit)...)
	d.cite(l)
	d.add(l.step())
	for _, c := range l.culprit.Thread.Shutdowns {
		if c.Call == l.culprit && c.Parent == nil && !c.Frequent && codeOf(c.Function) != codeOf(l.culprit.Function) && len(d.Evidence) < 3 {
			d.add(step(c.Thread, c.Time, trace.Frame{}, c.Stack, "it called %s", function(c.Function)))
		}
	}
	return d
}

// user names the victim's function that used the data, where that is not the running destructor itself.
func (p *process) user(l *link) string {
	all := locations(p.victim.Stack)
	if p.victim.Call != nil {
		all = inner(p.victim.Stack)
	}
	found := spots(all[min(max(l.use.Frame, 0), len(all)):])
	if p.thrown() != nil {
		found = p.failing()
	}
	if len(found) == 0 || l.by != p.victim.Call || p.victim.Call != nil && found[0].name() == function(p.victim.Call.Function) || found[0].name() == cmp.Or(routine(p.victim.Thread), "main") {
		return ""
	}
	return fmt.Sprintf(", in %s,", found[0].name())
}
