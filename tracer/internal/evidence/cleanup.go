package evidence

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A program's own cleanups leave no event. But a thread that is shutting the program down still has its callers on
// its stack, and the code of each shows what it called on its way to where it is. Those of the calls that
// free memory, and are named as cleanups are, are the suspects when a thread then crashes on a free block.

// cleanups emits the cleanups that the victim, and the threads that may be stopping the program, have passed.
func (c *collector) cleanups(victim *Thread, path []*scope) {
	const maxCleanups = 8
	var found []*trace.Cleanup
	for _, t := range c.Threads {
		if t != victim && t.TID != c.At.PID {
			continue
		}
		scopes := path
		if t != victim {
			scopes = c.path(t, t.Frames, 0)
		}
		for _, s := range scopes {
			for _, event := range c.cleanupsIn(s) {
				same := func(old *trace.Cleanup) bool { return old.Function == event.Function }
				if len(found) < maxCleanups && !slices.ContainsFunc(found, same) {
					event.At, found = t.Event.At, append(found, event)
				}
			}
		}
	}
	for _, event := range found {
		c.emit(event)
	}
}

// cleanupsIn returns the cleanups that a function has called, and the function itself if it is one
// and has freed something.
func (c *collector) cleanupsIn(s *scope) []*trace.Cleanup {
	home := c.Space.Loaded(s.site.Entry)
	var found []*trace.Cleanup
	earlier := slices.SortedFunc(slices.Values(s.site.Earlier), func(a, b disasm.Call) int { return cmp.Compare(b.PC, a.PC) })
	for _, call := range earlier {
		callee, direct := call.Target.Exact()
		function := s.site.Entry
		switch {
		case call.PC == s.site.PC || home == nil:
			continue
		case direct && home.Contains(callee) && c.own(callee) && probe.Cleans(call.Symbol):
			function = callee
		case !probe.Cleans(c.enclosing(function)) || direct && c.own(callee) && !home.Contains(callee):
			continue
		}
		if c.frees(call) {
			found = append(found, &trace.Cleanup{Function: c.Space.Function(function), Caller: c.Space.Caller(call.Next)})
		}
	}
	return found
}

// frees reports a call of free or delete, or of a function of the program's that may call them.
func (c *collector) frees(call disasm.Call) bool {
	callee, direct := call.Target.Exact()
	if !direct || !c.own(callee) {
		return deallocates(call)
	}
	fn := c.reader.Function(callee, destructorBudget)
	freeing := func(r disasm.Ref) bool { return r.Access&disasm.Free != 0 }
	return slices.ContainsFunc(fn.Calls, deallocates) || slices.ContainsFunc(fn.Refs, freeing)
}

func deallocates(call disasm.Call) bool {
	return call.Symbol == "free" || strings.HasPrefix(call.Symbol, "_ZdlPv") || strings.HasPrefix(call.Symbol, "_ZdaPv")
}
