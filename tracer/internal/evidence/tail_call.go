package evidence

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/symbolize/unwind"
)

// WithTailCalls returns a stack with the functions put back that left it by a jump, as cleanups that end in free do.
// Each return address follows a call. If the function called is not the next frame's, it has jumped there.
// With inFree, the first frame is the caller of free, which has no frame of its own.
func WithTailCalls(scene *Scene, frames []unwind.Frame, inFree bool) []unwind.Frame {
	p := newProgram(scene.Space, scene.Capture.Memory)
	var whole []unwind.Frame
	for i, frame := range frames {
		var callee *unwind.Frame
		if i > 0 {
			callee = &frames[i-1]
		}
		if (i > 0 || inFree) && i < maxFrames && !frame.Exact && !frame.Guessed {
			call, _ := p.reader.CallBefore(frame.PC, nil)
			jumps, _ := p.jumpsTo(call, callee, 0)
			for _, jump := range slices.Backward(jumps) {
				whole = append(whole, unwind.Frame{PC: jump})
			}
		}
		whole = append(whole, frame)
	}
	return whole
}

// jumpsTo returns the ends of the jumps that are sure to lie between a call and a frame, outermost
// first, and reports whether the one is seen to lead to the other. A nil frame stands for free.
func (p *program) jumpsTo(call disasm.Call, frame *unwind.Frame, depth int) (jumps []uint64, leads bool) {
	entry, _ := call.Target.Exact()
	if !p.own(entry) {
		if frame == nil {
			return nil, call.Symbol == "free" || call.Symbol == "realloc" || strings.HasPrefix(call.Symbol, "_Zd")
		}
		return nil, entry != 0 && !p.own(inside(frame))
	}
	if frame != nil && p.isPartOf(entry, frame) {
		return nil, true
	}
	if depth > maxTailCalls || p.reader.Spent() > stackBudget {
		return nil, false
	}
	var ways [][]uint64
	for _, next := range p.reader.Function(entry, 0).Calls {
		if !next.Tail {
			continue
		}
		// The function was entered, even if it is not known by which jump it was left.
		jumps = []uint64{next.Next}
		if rest, leads := p.jumpsTo(next, frame, depth+1); leads {
			ways = append(ways, append(jumps, rest...))
		}
	}
	switch len(ways) {
	case 0:
		return jumps, false
	case 1:
		return ways[0], true
	}
	return ways[0][:1], true
}

// isPartOf reports a frame in the function at entry, or in a cold part of that.
func (p *program) isPartOf(entry uint64, frame *unwind.Frame) bool {
	start, _, _ := p.Extent(inside(frame))
	return start == entry || p.reader.At(entry, frame.PC, !frame.Exact, 0) != nil
}
