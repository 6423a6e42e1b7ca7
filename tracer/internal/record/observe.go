package record

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/evidence"
	"github.com/ortrace/ortrace/tracer/internal/interpreter"
	"github.com/ortrace/ortrace/tracer/internal/quarantine"
	"github.com/ortrace/ortrace/tracer/trace"
)

// In an observing run the program has the quarantine library in it, and a few of its cells are watched.
// Neither writes an event until a thread fails on that memory. Then the one free or write that matters is looked up.

// Observation says what an observing run is to watch.
type Observation struct {
	// Frees reports that the library is preloaded.
	Frees bool
	Cells []Cell
	// Notice is the signature of the frees that the library will announce, or 0.
	Notice uint32
}

// harms returns who freed or wrote what the threads of a capture failed on. found is the evidence of that capture.
func (p *process) harms(scene *evidence.Scene, found []trace.Event) (harms []trace.Event) {
	if p.observation == nil {
		return nil
	}
	library := p.quarantine(scene)
	add := func(t *evidence.Thread, harm *trace.Harm) {
		harm.At = t.Event.At
		harm.Use = p.heldStack(scene, t, t.Frames[t.Event.Interrupted:])
		harms = append(harms, harm)
	}
	const maxHarms = 16
	heap := sync.OnceValue(func() *quarantine.Heap { return p.readHeap(scene, library) })
	for _, t := range scene.Threads {
		if library != nil && len(harms) < maxHarms {
			if harm := p.heapHarm(scene, t, library, heap); harm != nil {
				add(t, harm)
				continue
			}
		}
		for _, event := range found {
			if origin, ok := event.(*trace.Origin); ok && origin.TID == t.TID {
				harm := p.lastWrite(scene, origin)
				if harm == nil {
					continue
				}
				if harm.Data.Variable == nil && library != nil && heap() != nil {
					// The cell may be the block's first word.
					size, birth := heap().Around(harm.Data.Addr + 1)
					p.tellBirth(harm, size, birth)
				}
				add(t, harm)
			}
		}
	}
	return harms
}

// heldStack returns some of a captured thread's frames, with those of tail calls and of an interpreter.
func (p *process) heldStack(scene *evidence.Scene, t *evidence.Thread, frames []unwind.Frame) *trace.Stack {
	complete := t.Event.Stack.Complete
	return p.wholeStack(scene, frames, complete, p.interpretedCalls(scene.Capture.Memory, t.TP, frames, complete), 0)
}

// interpretedCalls reads an interpreter's part of the stack of a thread that is held.
func (p *process) interpretedCalls(
	memory io.ReaderAt, tp uint64, frames []unwind.Frame, complete bool,
) interpreter.Calls {
	if p.hosted == nil || memory == nil {
		return interpreter.Calls{}
	}
	return p.hosted.Look(memory).Calls(p.space.Handle(tp), frames, complete)
}

// wholeStack adds to some frames those that left by a tail call, and the interpreted calls that they were running.
func (p *process) wholeStack(
	scene *evidence.Scene, frames []unwind.Frame, complete bool, calls interpreter.Calls, freed uint64,
) *trace.Stack {
	whole := evidence.WithTailCalls(scene, frames, freed)
	stack := p.space.Stack(whole, complete)
	if p.hosted == nil {
		return stack
	}
	moved := map[int][]trace.Frame{}
	for i, running := range calls.In {
		moved[slices.Index(whole, frames[i])] = running
	}
	return p.hosted.Merge(stack, moved, calls.Beyond, calls.Cut)
}

// quarantine returns the library if it sees the process's frees. If not, it leaves a gap that says why.
func (p *process) quarantine(scene *evidence.Scene) *addrspace.Image {
	images := p.space.Images()
	i := slices.IndexFunc(images, func(im *addrspace.Image) bool { return im.Module.Main && im.Binary != nil })
	if i < 0 || !p.observation.Frees {
		return nil
	}
	program := images[i]
	i = slices.IndexFunc(images, func(im *addrspace.Image) bool {
		return im.Binary != nil && im.Binary.Soname() == quarantine.Name
	})
	_, ownFree := program.Binary.Exported("free")
	var why string
	switch {
	case program.Binary.Interp() == "" && program.Binary.Soname() == "":
		why = "it is linked statically"
	case p.space.Arch.WordSize != 8:
		why = "it is a 32-bit program"
	case i < 0:
		why = "the loader did not take LD_PRELOAD: the program is setuid, its environment was cleared, " +
			"or TMPDIR is mounted noexec"
	case ownFree:
		why = "it has an allocator of its own"
	case scene.Capture.Memory == nil:
		why = "its memory could not be read"
	default:
		return images[i]
	}
	p.memoryGap(scene.Capture.At, fmt.Sprintf("the frees of %s were not observed, as %s",
		filepath.Base(program.Module.Path), why))
	return nil
}

// memoryGap is written once, however many processes it applies to.
func (r *Recorder) memoryGap(at backend.At, text string) {
	if !r.notes[text] {
		r.notes[text] = true
		r.Gap(at, trace.GapMemory, at.Time, 0, text)
	}
}

func (p *process) readHeap(scene *evidence.Scene, library *addrspace.Image) *quarantine.Heap {
	state, _ := library.Binary.Exported(quarantine.State)
	heap, err := quarantine.Read(scene.Capture.Memory, library.Module.Bias+state.Addr)
	if err != nil {
		p.memoryGap(scene.Capture.At, fmt.Sprintf("the record of frees could not be read: %v", err))
		return nil
	}
	return heap
}

func (p *process) harmBy(tp uint64, when int64) *trace.Harm {
	handle := p.space.Handle(tp)
	return &trace.Harm{When: p.elapsed(when), Handle: handle, Main: p.handles[handle] == p.pid}
}
