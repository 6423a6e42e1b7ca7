package record

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/evidence"
	"github.com/ortrace/ortrace/tracer/internal/interpreter"
	"github.com/ortrace/ortrace/tracer/internal/quarantine"
	"github.com/ortrace/ortrace/tracer/trace"
)

// The library keeps only the top of the stack of a free, and knows nothing of an interpreter's frames. So the free
// that matters is given a signature, and in one more run the library writes to a watched cell
// after each free with that.

const (
	noticeCell = backend.MaxCells - 1
	// maxNoticed bounds the stacks that are kept of such frees. The latest are.
	maxNoticed = 512
)

// heapHarm returns what the library knows of the memory that a thread failed on, or nil.
func (p *process) heapHarm(
	scene *evidence.Scene, t *evidence.Thread, library *addrspace.Image, read func() *quarantine.Heap,
) *trace.Harm {
	addr, faulted := evidence.FaultAddress(scene, t)
	waits := scene.Capture.Reason == trace.CaptureTimeout && t.Event.Wait.On.Addr != 0 && t.Event.Wait.On.Variable == nil
	if waits {
		addr = t.Event.Wait.On.Addr
	}
	entry, _ := library.Binary.Exported("free")
	inFree := t.TID == scene.Capture.TID && slices.ContainsFunc(t.Frames, func(f unwind.Frame) bool {
		return !f.Guessed && f.PC-library.Module.Bias-entry.Addr < entry.Size
	})
	if !faulted && !waits && !inFree || read() == nil {
		return nil
	}
	heap := read()
	if free := heap.Find(addr); free != nil && (faulted || waits) {
		return p.freed(scene, free)
	}
	if inFree {
		return p.notAllocated(scene, heap, heap.Freeing(t.TP))
	}
	// The loader maps libraries into the holes that munmap leaves, and does not call that to unload them.
	if _, err := scene.Capture.Memory.ReadAt(make([]byte, 1), int64(addr)); !faulted || err == nil ||
		p.space.Image(addr) != nil {
		return nil
	}
	free := heap.FindUnmapped(addr)
	if free == nil {
		return nil
	}
	// An allocator that returns memory to the kernel does so long after the free that is to blame.
	pc, _ := free.Regs.Get(p.space.Arch.PC)
	if im := p.space.Image(pc); im != nil && im.Module.System {
		return nil
	}
	return p.freed(scene, free)
}

// notAllocated tells what a pointer that free choked on points to, or returns nil if that may well be a block.
func (p *process) notAllocated(scene *evidence.Scene, heap *quarantine.Heap, addr uint64) *trace.Harm {
	harm := &trace.Harm{Kind: trace.HarmNotAllocated, Data: p.space.Pointer(addr)}
	if harm.Data.Variable != nil {
		return harm
	}
	if size, birth := heap.Around(addr); birth != nil {
		p.tellBirth(harm, size, birth)
		return harm
	}
	for _, t := range scene.Threads {
		for i, f := range t.Frames {
			sp, known := f.Regs.Get(p.space.Arch.SP)
			hasBounds := known && !f.Signal && !f.Guessed
			if hasBounds && sp <= addr && addr < f.CFA {
				harm.Made = p.heldStack(scene, t, t.Frames[i:])
				return harm
			}
		}
	}
	return nil
}

// walk unwinds the library's copy of a stack.
func (p *process) walk(call quarantine.Call) (frames []unwind.Frame, complete bool) {
	// The walk starts at an instruction, and the call may be its function's last.
	returns, _ := call.Regs.Get(p.space.Arch.PC)
	call.Regs.Set(p.space.Arch.PC, returns-1)
	frames, complete = unwind.Walk(p.space.Arch, call.Regs, call.Stack, p.space, nil)
	frames[0].PC, frames[0].Exact = returns, false
	// Where the copy ends, a guess could only blame the wrong caller.
	if i := slices.IndexFunc(frames, func(f unwind.Frame) bool { return f.Guessed }); i > 0 {
		return frames[:i], false
	}
	return frames, complete
}

func (p *process) tellBirth(harm *trace.Harm, size uint64, birth *quarantine.Call) {
	harm.Size = size
	if birth != nil {
		harm.Made, harm.MadeWhen = p.space.Stack(p.walk(*birth)), p.elapsed(birth.Time)
	}
}

func (p *process) freed(scene *evidence.Scene, free *quarantine.Free) *trace.Harm {
	harm := p.harmBy(free.Thread, free.Time)
	harm.Data, harm.Holder = trace.Pointer{Addr: free.Block}, evidence.PointerTo(scene, free.Block)
	p.tellBirth(harm, free.Size, free.Birth)
	if free.Again {
		harm.Kind = trace.HarmFreedTwice
	} else if free.Unmapped {
		harm.Kind = trace.HarmUnmapped
	}
	frames, complete := p.walk(free.Call)
	var calls interpreter.Calls
	if seen := p.noticedFree(free, frames[0].PC); seen != nil {
		frames, complete, calls = seen.frames, seen.complete, seen.calls
	}
	harm.Stack = p.wholeStack(scene, frames, complete, calls, free.Block)
	jump, hidden := evidence.JumpToFree(scene, frames[0], free.Block, free.Stack, quarantine.Below)
	if jump != 0 {
		harm.Jumped = p.space.Caller(jump)
	}
	if !complete || p.hosted != nil || hidden && jump == 0 {
		harm.Signature = free.Signature
	}
	return harm
}

// noticeFrees watches the cell by which a library that was just loaded announces frees.
func (p *process) noticeFrees(im *addrspace.Image) {
	if p.observation.Notice != 0 && im.Binary != nil && im.Binary.Soname() == quarantine.Name {
		state, _ := im.Binary.Exported(quarantine.State)
		p.cells[noticeCell] = watchedCell{addr: im.Module.Bias + state.Addr + quarantine.Noticed, size: 8, notices: true}
		p.updateCells()
	}
}

// notice keeps the stack of a thread that is in the library, from the library's caller outwards.
func (p *process) notice(write *backend.Write) {
	frames, complete := unwind.Walk(p.space.Arch, write.Regs, write.Memory, p.space, nil)
	library := p.space.Image(frames[0].PC)
	caller := slices.IndexFunc(frames, func(f unwind.Frame) bool { return p.space.Image(f.PC) != library })
	if caller < 0 {
		return
	}
	seen := &change{time: write.Time, tp: write.TP, frames: frames[caller:], complete: complete}
	seen.calls = p.interpretedCalls(write.Memory, write.TP, seen.frames, complete)
	p.noticed = append(p.noticed[max(len(p.noticed)+1-maxNoticed, 0):], seen)
}

// noticedFree returns the notice of a free, which is the first of its thread after it, or nil.
func (p *process) noticedFree(free *quarantine.Free, returns uint64) *change {
	// If an earlier notice was dropped, so may this one have been.
	if len(p.noticed) == 0 || len(p.noticed) == maxNoticed && p.noticed[0].time > free.Time ||
		free.Signature != p.observation.Notice {
		return nil
	}
	i := slices.IndexFunc(p.noticed, func(c *change) bool { return c.tp == free.Thread && c.time >= free.Time })
	if i < 0 || p.noticed[i].frames[0].PC != returns {
		return nil
	}
	return p.noticed[i]
}
