package evidence

import (
	"io"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/symbolize/unwind"
)

// WithTailCalls returns a stack with the functions put back that left it by a jump, as cleanups that end in free do.
// Each return address follows a call. If the function called is not the next frame's, it has jumped there.
// If freed is a block, the first frame is the caller of its free, which has no frame of its own.
func WithTailCalls(scene *Scene, frames []unwind.Frame, freed uint64) []unwind.Frame {
	c := &collector{Scene: scene, program: newProgram(scene.Space, scene.Capture.Memory)}
	var whole []unwind.Frame
	for i, frame := range frames {
		var callee *unwind.Frame
		if i > 0 {
			callee = &frames[i-1]
		}
		knownCallee := i > 0 || freed != 0
		atCall := !frame.Exact && !frame.Guessed
		if knownCallee && atCall && i < maxFrames && c.own(inside(&frame)) {
			for _, jump := range slices.Backward(c.jumpsBetween(frame, callee, freed)) {
				whole = append(whole, unwind.Frame{PC: jump})
			}
		}
		whole = append(whole, frame)
	}
	return whole
}

// JumpToFree is for a caller of free whose call, through a pointer, is not seen to lead anywhere. It reports whether
// this is one, and returns the end of the jump by which the function called seems to have left, or 0. If that function
// made a call of its own, the return address is still on the stack, in the bytes below its caller's frame.
func JumpToFree(
	scene *Scene, caller unwind.Frame, freed uint64, stack io.ReaderAt, below uint64,
) (jump uint64, hidden bool) {
	c := &collector{Scene: scene, program: newProgram(scene.Space, scene.Capture.Memory)}
	call, _ := c.reader.CallBefore(caller.PC, nil)
	// The destructors that libc calls are known from their own events.
	if im, _ := c.file(inside(&caller)); im == nil || im.Module.System {
		return 0, false
	}
	if target, direct := call.Target.Exact(); direct || call.Symbol != "" {
		// The function called may itself have left through a pointer.
		if _, leads := c.jumpsTo(call, nil, 0); leads || !c.own(target) {
			return 0, false
		}
	} else if c.own(inside(&caller)) && len(c.jumpsBetween(caller, nil, freed)) > 0 {
		return 0, false
	}
	a := scene.Space.Arch
	sp, _ := caller.Regs.Get(a.SP)
	for slot := sp - 2*c.wordSize(); slot >= sp-below; slot -= c.wordSize() {
		returns, _ := c.wordIn(stack, slot)
		if _, follows := c.reader.CallBefore(returns, nil); !c.own(returns) || !follows {
			continue
		}
		var regs arch.Regs
		regs.Set(a.PC, returns-1)
		regs.Set(a.SP, slot+c.wordSize())
		frames, _ := unwind.Walk(a, regs, stack, scene.Space, nil)
		entry, _, _ := c.Extent(returns - 1)
		jumps, leads := c.jumpsTo(disasm.Call{Target: disasm.Number(entry)}, nil, 0)
		if leads && len(frames) > 1 && frames[0].CFA == sp && !frames[1].Guessed {
			return jumps[0], true
		}
	}
	return 0, true
}

// jumpsBetween returns the ends of the jumps between a frame's call and the next frame, outermost first.
func (c *collector) jumpsBetween(caller unwind.Frame, callee *unwind.Frame, freed uint64) []uint64 {
	call, _ := c.reader.CallBefore(caller.PC, nil)
	if _, direct := call.Target.Exact(); direct {
		jumps, _ := c.jumpsTo(call, callee, 0)
		return jumps
	}
	site := c.anyhow(&caller)
	if site == nil || site.Call == nil {
		return nil
	}
	// A function that is called through a pointer to free a block is mostly given that block.
	if callee == nil {
		caller.Regs.Set(c.Space.Arch.Args[0], freed)
	}
	// The pointer is read now, and may have changed. It is believed only if its function does jump to the next frame's.
	leadsThere := func(target disasm.Value) (jumps []uint64, leads bool) {
		entry, _ := c.evaluate(nil, &scope{site: site, frame: &caller}, target).value()
		return c.jumpsTo(disasm.Call{Target: disasm.Number(entry)}, callee, 0)
	}
	for rewound := range site.Rewind(&caller.Regs) {
		if jumps, leads := leadsThere(rewound.Call.Target); leads {
			return jumps
		}
	}
	if target := site.Call.Target; target.Base == disasm.Constant {
		if jumps, leads := leadsThere(target); leads {
			return jumps
		}
	}
	return nil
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
