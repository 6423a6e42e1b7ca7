package evidence

import (
	"iter"
	"maps"
	"slices"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/trace"
)

const (
	maxFrames    = 48
	maxTailCalls = 4
)

// scope is one of the program's own functions on a thread's path, stopped at an instruction.
type scope struct {
	site *disasm.Site
	// frame is nil for a function that was left by a tail call. index is then that of its caller's frame.
	frame *unwind.Frame
	index int
	// The arguments came from caller, or else from libc's call of a destructor. Both may be nil.
	caller *scope
	call   *trace.Call
}

// teardownCalls are where a thread leaves its work for teardown. The frames outside them use nothing any more.
var teardownCalls = []string{"exit", "quick_exit", "__run_exit_handlers", "__cxa_finalize", "__call_tls_dtors", "dlclose", "pthread_exit"}

func inside(frame *unwind.Frame) uint64 {
	if frame.Exact {
		return frame.PC
	}
	return frame.PC - 1
}

// path returns the functions that a thread is in, innermost first, with those that tail calls have
// hidden. It works from the outside in, since each call tells where the next function was entered.
func (c *collector) path(t *Thread, frames []unwind.Frame, first int) []*scope {
	frames = frames[:min(len(frames), maxFrames)]
	var running *trace.Call
	if n := len(t.Running); n > 0 {
		running = t.Running[n-1]
		if end := slices.IndexFunc(frames, func(f unwind.Frame) bool { return slices.Contains(teardownCalls, c.enclosing(inside(&f))) }); end > 0 {
			frames = frames[:end]
		}
	}
	var path []*scope
	// next is how the function of the next frame was called.
	next := scope{call: running}
	for i := len(frames) - 1; i >= 0; i-- {
		frame := &frames[i]
		if !c.own(inside(frame)) || c.reader.Spent() > stackBudget {
			if next.caller != nil {
				path, next = append(path, c.exits(t, next, 0)...), scope{}
			}
			continue
		}
		found := c.reach(t, next, frame, 0)
		if found == nil {
			// The way here is unknown: it led through a pointer, or through libc.
			hidden := c.exits(t, next, 0)
			path = append(path, hidden...)
			if len(hidden) == 1 {
				next = scope{caller: hidden[0]}
			} else if len(hidden) > 1 || c.entry(t, next) != 0 {
				next = scope{}
			}
			next.site = c.anyhow(frame)
			if next.site == nil {
				next = scope{}
				continue
			}
			last := next
			found = []*scope{&last}
		}
		for _, s := range found {
			s.index = first + min(i+1, len(frames)-1)
		}
		last := found[len(found)-1]
		last.frame, last.index = frame, first+i
		path, next = append(path, found...), scope{caller: last, index: last.index}
	}
	// The thread is in libc, or nowhere, by a tail call of the destructor.
	if next.call != nil {
		next.index = first
		path = append(path, c.exits(t, next, 0)...)
	}
	slices.Reverse(path)
	return path
}

// entry returns the function that a call enters, or 0 if that is unknown.
func (c *collector) entry(t *Thread, how scope) uint64 {
	switch {
	case how.caller != nil && how.caller.site.Call != nil:
		entry, _ := c.evaluate(t, how.caller, how.caller.site.Call.Target).value()
		return entry
	case how.call != nil && how.call.Function != nil:
		return how.call.Function.Addr
	}
	return 0
}

// tailCalls returns a scope for each tail call of the function that a call enters.
func (c *collector) tailCalls(t *Thread, how scope, depth int) []*scope {
	entry := c.entry(t, how)
	if !c.own(entry) || depth > maxTailCalls || c.reader.Spent() > stackBudget {
		return nil
	}
	var scopes []*scope
	for _, call := range c.reader.Function(entry, frameBudget).Calls {
		if s := how; call.Tail && len(scopes) < maxTailCalls {
			s.site = c.reader.At(entry, call.PC, false, frameBudget)
			if s.site != nil {
				scopes = append(scopes, &s)
			}
		}
	}
	return scopes
}

// reach returns the functions from a call to a frame, outermost first, or nil if the one does not lead to the other.
func (c *collector) reach(t *Thread, how scope, frame *unwind.Frame, depth int) []*scope {
	entry := c.entry(t, how)
	if !c.own(entry) {
		return nil
	}
	if site := c.reader.At(entry, frame.PC, !frame.Exact, frameBudget); site != nil {
		how.site = site
		return []*scope{&how}
	}
	for _, s := range c.tailCalls(t, how, depth) {
		if rest := c.reach(t, scope{caller: s, index: how.index}, frame, depth+1); rest != nil {
			return append([]*scope{s}, rest...)
		}
	}
	return nil
}

// exits returns the tail calls by which a called function may have left for code that cannot be followed.
func (c *collector) exits(t *Thread, how scope, depth int) []*scope {
	var scopes []*scope
	for _, s := range c.tailCalls(t, how, depth) {
		next := scope{caller: s, index: how.index}
		if !c.own(c.entry(t, next)) {
			scopes = append(scopes, s)
		} else if rest := c.exits(t, next, depth+1); len(rest) > 0 {
			scopes = append(append(scopes, s), rest...)
		}
	}
	return scopes
}

// anyhow reads a frame whose function's entry is not known from a call. It may be in a cold part.
func (c *collector) anyhow(frame *unwind.Frame) *disasm.Site {
	pc := inside(frame)
	start, _, ok := c.Extent(pc)
	if !ok {
		return nil
	}
	site := c.reader.At(start, frame.PC, !frame.Exact, frameBudget)
	if site != nil && !site.Final {
		return site
	}
	// Cold parts lie together, before the ordinary code.
	const window = 16 << 20
	im, _ := c.file(pc)
	for _, parent := range c.reader.Parents(pc, start, min(start+window, im.Module.End)) {
		if whole := c.reader.At(parent, frame.PC, !frame.Exact, frameBudget); whole != nil {
			return whole
		}
	}
	return site
}

// trail is a value worked out in the captured process: the addresses that it was loaded through, and then itself.
type trail struct {
	steps []uint64
	// rooted reports that the first step is known, and whole that the last is the value itself.
	rooted, whole bool
	// borrowed reports a root in a frame, where any function may have put it.
	borrowed bool
}

func (tr trail) value() (uint64, bool) {
	if !tr.whole {
		return 0, false
	}
	return tr.steps[len(tr.steps)-1], true
}

// evaluate works out a value of a scope. It reads memory as it is now, which may have changed since the loads.
func (c *collector) evaluate(t *Thread, s *scope, v disasm.Value) trail {
	if v.Base == disasm.Argument && s.caller != nil {
		if tr := c.evaluate(t, s.caller, s.caller.site.Translate(v)); tr.rooted {
			return tr
		}
	}
	var base uint64
	switch {
	case v.Base == disasm.Constant:
	case v.Base == disasm.Argument && v.ID == 0 && s.call != nil && s.call.Kind != trace.ELFDestructor:
		base = s.call.Object.Addr
	case v.Base == disasm.Argument:
		base = c.argument(t, s, v.ID)
		if base == 0 {
			return trail{}
		}
	case v.Base == disasm.Stack && v.ID == 0 && s.frame != nil && s.frame.CFA != 0:
		base = c.entrySP(s.frame)
	case v.Base == disasm.ThreadPointer && t != nil:
		base = t.TP
	case v.Base == disasm.ThreadLocal && t != nil:
		base = c.tlsBlock(t, int(v.ID))
		if base == 0 {
			return trail{}
		}
	default:
		return trail{}
	}
	wrap := func(addr uint64) uint64 { return addr << (64 - 8*c.wordSize()) >> (64 - 8*c.wordSize()) }
	addr := wrap(base + uint64(v.Offset))
	// A number that differs from path to path says nothing of where it came from.
	tr := trail{steps: []uint64{addr}, rooted: v.Base != disasm.Constant || !v.Vague || c.Mapped(addr)}
	tr.borrowed = v.Base == disasm.Stack || v.Base == disasm.Argument && s.call == nil
	for i := range v.Loads {
		word, ok := c.word(addr)
		if !ok {
			return tr
		}
		addr = wrap(word + uint64(v.Then[i]))
		tr.steps = append(tr.steps, addr)
	}
	tr.whole = !v.Vague
	return tr
}

// entrySP returns the stack pointer with which a frame's function began.
func (c *collector) entrySP(frame *unwind.Frame) uint64 {
	return frame.CFA - uint64(c.Space.Arch.Pushed())
}

// tlsBlock returns the address of a module's thread-local block in a thread, or 0.
func (c *collector) tlsBlock(t *Thread, id int) uint64 {
	im := c.tls[id]
	if im.StaticTLS != 0 {
		return t.TP + uint64(im.StaticTLS)
	}
	if c.Live != nil {
		if base, ok := c.Live.TLSBlock(t.TP, im.LinkMap); ok {
			return base
		}
	}
	return 0
}

// pointer names an address as a thread sees it.
func (c *collector) pointer(t *Thread, addr uint64) trace.Pointer {
	p := c.Space.ThreadPointer(addr, t.TP)
	for id := 0; id < len(c.tls) && p.Variable == nil; id++ {
		if base := c.tlsBlock(t, id); base != 0 {
			if found, ok := c.Space.TLSPointer(c.tls[id], base, addr); ok {
				return found
			}
		}
	}
	return p
}

// held yields the words that a frame keeps in its locals and registers, each with where it came from.
func (c *collector) held(t *Thread, s *scope) iter.Seq2[uint64, disasm.Value] {
	return func(yield func(uint64, disasm.Value) bool) {
		if s.frame == nil {
			return
		}
		for _, offset := range slices.Sorted(maps.Keys(s.site.Locals)) {
			word, ok := c.wordIn(t.Stack, c.entrySP(s.frame)+uint64(offset))
			if ok && s.frame.CFA != 0 && !yield(word, s.site.Locals[offset]) {
				return
			}
		}
		for _, reg := range slices.Sorted(maps.Keys(s.site.Registers)) {
			if word, ok := s.frame.Regs.Get(reg); ok && !yield(word, s.site.Registers[reg]) {
				return
			}
		}
	}
}

// argument returns an argument that its frame still has a copy of, or 0.
func (c *collector) argument(t *Thread, s *scope, id uint32) uint64 {
	for word, v := range c.held(t, s) {
		if v == (disasm.Value{Base: disasm.Argument, ID: id, Offset: v.Offset}) {
			return word - uint64(v.Offset)
		}
	}
	return 0
}
