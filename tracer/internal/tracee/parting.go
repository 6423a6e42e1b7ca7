package tracee

import (
	"bytes"
	"slices"
)

// A thread that is let go in an unfinished call has to finish it alone. For a time-out it is enough to change
// the argument. A transfer needs code that adds up the parts, which is written for each processor.

// leaveCall is finishCall for a thread that is about to be let go.
func (t *Thread) leaveCall() {
	c := t.interruptedCall()
	switch {
	case c == nil:
	case c.done > 0:
		t.leaveTransfer(c)
	case t.inWrapper():
		t.askForRest(c)
	default:
		t.regs.setResult(eRestartNoHand)
		t.Changed()
	}
}

// inWrapper reports whether the call's argument registers are of no further use. Inline code may count on them.
func (t *Thread) inWrapper() bool {
	var next [6]byte
	_, _ = t.Process.Memory().ReadAt(next[:], int64(t.regs.PC()))
	return slices.ContainsFunc(wrapperEnds, func(end []byte) bool { return bytes.HasPrefix(next[:], end) })
}
