package tracee

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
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

func (t *Thread) leaveTransfer(c *unfinished) {
	addr := t.placeAdder(&c.regs)
	if addr == 0 {
		return
	}
	free, ok := t.askForRest(c)
	frame := []uint64{uint64(c.done)}
	for _, reg := range c.regs.adderFrame() {
		frame = append(frame, *reg)
	}
	// Both frames are an even number of words, so this keeps the stack pointer a multiple of 16.
	q := &request{thread: t, free: free &^ 15, failed: !ok}
	q.push(8, frame...)
	if q.failed {
		t.regs = c.regs
		return
	}
	*t.regs.sp() = q.free
	t.regs.SetPC(addr + syscallSize)
}

// vdsoEnd returns the end of the vDSO's mapping, or 0.
func (t *Thread) vdsoEnd() uint64 {
	maps, _ := os.ReadFile(procPath(t.TID, "maps"))
	var start, end uint64
	for line := range strings.Lines(string(maps)) {
		if strings.HasSuffix(line, " [vdso]\n") {
			_, _ = fmt.Sscanf(line, "%x-%x", &start, &end)
		}
	}
	return end
}

// recallCall is for the first stop after a seize. It takes back a transfer that an earlier tracer left to the adder.
func (t *Thread) recallCall() {
	r := t.Regs()
	if r == nil || !t.inAdder(r) {
		return
	}
	c := &unfinished{regs: *r, start: t.arrived}
	saved := c.regs.adderFrame()
	frame := t.words(r.SP(), 1+len(saved), 8)
	if frame == nil {
		return
	}
	for i, reg := range saved {
		*reg = frame[1+i]
	}
	c.done, c.total = int64(frame[0]), t.length(&c.regs)
	t.absorb(c, r.result())
}
