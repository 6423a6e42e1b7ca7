package evidence

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/trace"
)

// hiddenCalls emits the functions that a thread has called and that its stack lacks, innermost first.
// They ended in a tail call, or went on in a part of their code to which no symbol reaches.
func (c *collector) hiddenCalls(t *Thread) {
	frames := t.Frames[:min(len(t.Frames), maxFrames)]
	for i := 1; i < len(frames); i++ {
		caller := &frames[i]
		if caller.Exact || caller.Guessed || !c.own(inside(caller)) {
			continue
		}
		call, ok := c.reader.CallBefore(caller.PC, &caller.Regs)
		if !ok {
			continue
		}
		entry, _ := c.evaluate(t, &scope{}, call.Target).value()
		for _, function := range slices.Backward(c.hiddenBetween(entry, &frames[i-1])) {
			c.emit(&trace.TailCall{At: t.Event.At, Frame: i, Function: c.Space.Function(function)})
		}
	}
}

// hiddenBetween returns the named functions from the one that a call entered to the frame that is
// there now, outermost first.
func (c *collector) hiddenBetween(entry uint64, callee *unwind.Frame) []uint64 {
	var hidden []uint64
	for range maxTailCalls {
		name, own := c.Symbol(entry)
		// gcc names the unlikely part of f "f.cold".
		if !own || name == "" || strings.HasPrefix(c.enclosing(inside(callee)), name) {
			break
		}
		hidden = append(hidden, entry)
		if c.reader.Spent() > stackBudget || c.reader.At(entry, callee.PC, !callee.Exact, 0) != nil {
			break
		}
		entry = c.onlyTailCall(entry)
	}
	return hidden
}

// onlyTailCall returns where a function jumps to at its end, or 0 unless there is one such place.
func (c *collector) onlyTailCall(entry uint64) uint64 {
	var targets []uint64
	for _, call := range c.reader.Function(entry, 0).Calls {
		if target, _ := call.Target.Exact(); call.Tail && !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	if len(targets) != 1 {
		return 0
	}
	return targets[0]
}
