package evidence

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A thread is told to stop in two steps: someone sets a flag that its loop tests, and then wakes it. This file reads
// the loop for the flags, and the code of the other threads for the two steps, so that a rule can say which is missing.

// innermostLoop returns the first function of a path that is in a loop, or nil.
// A library's loop around a sleep that a signal may cut short is part of the sleep.
func (c *collector) innermostLoop(t *Thread, path []*scope) *scope {
	readsErrno := func(call disasm.Call) bool { return call.Symbol == "__errno_location" }
	for i, s := range path {
		name := c.enclosing(s.site.PC)
		if s.site.Loop == nil || strings.HasPrefix(name, "_ZNSt") || strings.HasPrefix(name, "_ZN3std") {
			continue
		}
		// The sleep of a library such as SDL or GLib is entered from another module, and little lies between.
		entered := slices.ContainsFunc(path[i+1:min(i+3, len(path))], func(outer *scope) bool {
			return c.Space.Loaded(outer.site.PC) != c.Space.Loaded(s.site.PC)
		})
		retries := i == 0 && t.Event.Wait.Kind == trace.WaitSleep && slices.ContainsFunc(s.site.Earlier, readsErrno)
		if !retries || !entered {
			return s
		}
	}
	return nil
}

// testedWord returns where the word is that an exit of a loop tests. It reports false for a counter or a result.
func testedWord(exit disasm.Value) (disasm.Value, bool) {
	from, loaded := exit.Source()
	return from, loaded && exit.Base != disasm.Stack
}

// changes reports whether a loop writes to any address that matches.
func changes(loop *disasm.Loop, match func(disasm.Value) bool) bool {
	return slices.ContainsFunc(loop.Refs, func(r disasm.Ref) bool { return r.Access&damage != 0 && match(r.Data) })
}

// address works out a value of a function, or returns 0. The argument that a value came from may be long gone, as that
// of a thread's start routine is, while the frame still holds the pointer that was read from it, such as this.
func (c *collector) address(t *Thread, s *scope, v disasm.Value) uint64 {
	if v.Known() && !v.Vague && v.Base != disasm.Constant {
		for word, held := range c.held(t, s) {
			if withoutOffset(held) == withoutOffset(v) {
				return word - lastOffset(held) + lastOffset(v)
			}
		}
	}
	addr, _ := c.evaluate(t, s, v).value()
	return addr
}

func withoutOffset(v disasm.Value) disasm.Value {
	if v.Loads > 0 {
		v.Then[v.Loads-1] = 0
	} else {
		v.Offset = 0
	}
	return v
}

// polls emits the loop that a thread is in, if only another thread can end it, and returns the words that it watches.
// A loop that counts, reads the clock or changes what it tests may just be slow.
func (c *collector) polls(t *Thread, path []*scope) []uint64 {
	// A thread that runs may be in one long turn of an outer loop. One that sleeps is seen to wake.
	if t.Event.Wait.Kind == trace.WaitNone {
		path = path[:min(len(path), 1)]
	}
	s := c.innermostLoop(t, path)
	if s == nil {
		return nil
	}
	var words []uint64
	for _, exit := range s.site.Loop.Exits {
		from, ok := testedWord(exit)
		if !ok || changes(s.site.Loop, func(v disasm.Value) bool { return v.Root() == from.Root() }) {
			return nil
		}
		if addr := c.address(t, s, from); addr != 0 && !slices.Contains(words, addr) {
			words = append(words, addr)
		}
	}
	for _, addr := range words {
		c.emit(&trace.Poll{At: t.Event.At, Frame: s.index, Data: c.pointer(t, addr)})
	}
	if len(words) == 0 {
		c.emit(&trace.Poll{At: t.Event.At, Frame: s.index})
	}
	return words
}

// flags emits and returns the words that the loops around a thread's wait test, and that only another thread changes.
func (c *collector) flags(t *Thread, path []*scope, names *members) []uint64 {
	const maxFlags = 8
	var words []uint64
	for _, s := range path {
		if s.site.Loop == nil || t.Event.Wait.Kind == trace.WaitJoin {
			continue
		}
		for _, from := range unchangedTests(s.site.Loop) {
			addr := c.address(t, s, from)
			if addr < near || slices.Contains(words, addr) || len(words) >= maxFlags {
				continue
			}
			words = append(words, addr)
			value, _ := c.word(addr)
			c.emit(&trace.Cue{At: t.Event.At, Kind: trace.CueTested, Data: c.pointer(t, addr), Value: uint8(value)})
			names.ofFlag(t, s, from, addr)
		}
	}
	return words
}

// unchangedTests returns the words that a loop tests and does not write, those that end it first. A
// stop flag need not end the loop itself: a pool's worker leaves its wait for it, and drains the queue.
func unchangedTests(loop *disasm.Loop) []disasm.Value {
	// Unoptimised code has the test in a predicate, which is a call or two away.
	const maxDepth = 2
	var words []disasm.Value
	for _, exit := range loop.Exits {
		if from, ok := testedWord(exit); ok {
			words = append(words, from)
		}
	}
	for _, ref := range loop.Refs {
		onStack := ref.Data.Base == disasm.Stack && ref.Data.Loads == 0
		if ref.Access&disasm.Test != 0 && ref.Depth <= maxDepth && !onStack {
			words = append(words, ref.Data)
		}
	}
	return slices.DeleteFunc(words, func(word disasm.Value) bool {
		return changes(loop, func(v disasm.Value) bool { return v == word })
	})
}

// signalling are parts of the names of the functions that wake the waiters of their first argument.
var signalling = []string{
	"cond_signal", "cond_broadcast", "cnd_signal", "cnd_broadcast", "notify_one", "notify_all", "sem_post",
}

// cues emits what a thread's code has done for others on its way to where it is: which of the
// tested words it writes, and what it signals. It returns the addresses of the latter.
func (c *collector) cues(t *Thread, tested []uint64) (signalled []uint64) {
	const maxSignalled = 8
	var written []uint64
	for _, s := range c.path(t, t.Frames, 0) {
		for _, ref := range s.site.Before {
			if ref.Access&(disasm.Write|disasm.Clear) == 0 || c.isMain(s) {
				continue
			}
			if addr := c.address(t, s, ref.Data); slices.Contains(tested, addr) && !slices.Contains(written, addr) {
				written = append(written, addr)
				c.emit(&trace.Cue{At: t.Event.At, Kind: trace.CueWritten, Data: c.pointer(t, addr)})
			}
		}
		for _, call := range s.site.Earlier {
			signals := slices.ContainsFunc(signalling, func(part string) bool {
				return strings.Contains(call.Symbol, part)
			})
			if !signals || len(signalled) >= maxSignalled {
				continue
			}
			if addr := c.firstArgument(t, s, call); addr >= near && !slices.Contains(signalled, addr) {
				signalled = append(signalled, addr)
				c.emit(&trace.Cue{At: t.Event.At, Kind: trace.CueSignalled, Data: c.pointer(t, addr)})
			}
		}
	}
	return signalled
}

// isMain reports the function main. Its past is the whole run, in which every flag was written at some time.
func (c *collector) isMain(s *scope) bool { return c.enclosing(s.site.Entry) == "main" }

// firstArgument works out what an earlier call of a function passed, or returns 0.
func (c *collector) firstArgument(t *Thread, s *scope, call disasm.Call) uint64 {
	site := c.reader.At(s.site.Entry, call.PC, false, frameBudget)
	if site == nil {
		return 0
	}
	return c.address(t, s, site.Args[0])
}
