package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/trace"
)

// imbalance emits a function that popped arguments which its caller popped too.
//
// The crash comes when the caller returns through the wrong slot, and by then neither is on
// the stack. But the words just below the stack pointer are still those that the two left there.
func (c *collector) imbalance(t *Thread) {
	const below, above = 1024, 128
	if inRegisters := len(c.Space.Arch.Args) > 0; inRegisters || len(t.Frames) == 0 {
		return
	}
	sp, _ := t.Frames[t.Event.Interrupted].Regs.Get(c.Space.Arch.SP)
	words := c.words(sp-below, below+above)
	// poppers are the functions of which any trace is left, and that pop arguments.
	var poppers []*disasm.Function
	traces := slices.Clone(words)
	for _, frame := range t.Frames {
		traces = append(traces, frame.PC)
	}
	for _, addr := range slices.Backward(traces) {
		if start, _, ok := c.Extent(addr); ok && c.own(addr) {
			// A function that returns a struct pops the hidden pointer to it, in every convention.
			fn := c.reader.Function(start, destructorBudget)
			if fn.Pops > 4 || fn.Pops == 4 && fn.Result != (disasm.Value{Base: disasm.Argument}) {
				poppers = append(poppers, fn)
			}
		}
	}
	emit := func(fn *disasm.Function, caller *trace.Location) {
		c.emit(&trace.Imbalance{At: t.Event.At, Function: c.Space.Function(fn.Entry), Caller: caller, Popped: fn.Pops})
	}
	var unresolved *trace.Location
	for i := len(words) - 1; i >= 0; i-- {
		ret := words[i]
		start, _, ok := c.Extent(ret - 1)
		if !ok || !c.own(ret) {
			continue
		}
		caller, site := c.reader.Function(start, destructorBudget), c.reader.At(start, ret, true, destructorBudget)
		if site == nil || caller.Unsure {
			continue
		}
		// The reader allows for what a function that is called by name pops.
		_, direct := site.Call.Target.Exact()
		target := site.Call.Target
		if target.Base == disasm.Argument && target.ID < 6 && target.Loads == 0 && site.SP.ID == 0 {
			entry := sp - below + 4*uint64(i) + 4 - uint64(site.SP.Offset)
			target = disasm.Value{Base: disasm.Constant, Offset: int64(entry + 4 + 4*uint64(target.ID)), Loads: 1}
		}
		if entry, ok := c.evaluate(t, &scope{}, target).value(); ok && c.own(entry) {
			fn := c.reader.Function(entry, destructorBudget)
			explainsDrift := direct && caller.Drift == fn.Pops || !direct && caller.Drift == 0
			if fn.Pops > 0 && explainsDrift {
				emit(fn, c.Space.Caller(ret))
				return
			}
			if direct && caller.Drift == 0 || !direct && caller.Drift == -fn.Pops {
				for j, popper := range poppers {
					if popper != nil && popper.Entry == entry {
						poppers[j] = nil
					}
				}
			}
		} else if unresolved == nil && caller.Drift == 0 && 4*i < below {
			unresolved = c.Space.Caller(ret)
		}
	}
	for _, fn := range poppers {
		if fn != nil && c.lost(t) {
			emit(fn, unresolved)
			return
		}
	}
}

// lost reports a thread that has returned to the wrong place: into no code at all, or into
// a function whose address lay on the stack, which then has no caller.
func (c *collector) lost(t *Thread) bool {
	frames := t.Frames[t.Event.Interrupted:]
	if c.Capture.Code > 0 && c.Capture.Fault == frames[0].PC {
		// A call through a bad pointer leaves its return address on top.
		sp, _ := frames[0].Regs.Get(c.Space.Arch.SP)
		top, _ := c.word(sp)
		call, called := c.reader.CallBefore(top, &frames[0].Regs)
		target, _ := c.evaluate(t, &scope{}, call.Target).value()
		_, direct := call.Target.Exact()
		return !called || target != frames[0].PC && direct
	}
	return slices.ContainsFunc(frames[1:], func(frame unwind.Frame) bool {
		_, called := c.reader.CallBefore(frame.PC, nil)
		return !frame.Exact && !called
	})
}
