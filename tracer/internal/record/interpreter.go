package record

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/evidence"
	"github.com/ortrace/ortrace/tracer/internal/interpreter"
	"github.com/ortrace/ortrace/tracer/internal/interpreter/cpython"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// An interpreter's frames are in its heap and change from one instant to the next, so they are
// read only while their thread is held. They then take the place of the native frames that run them.

// hosted is the interpreter that a process has loaded.
type hosted struct {
	interpreter.Interpreter
	*addrspace.Interpreted
}

// findInterpreter looks for an interpreter in an image that is being loaded.
func (p *process) findInterpreter(at backend.At, im *addrspace.Image) {
	if p.hosted != nil {
		im.Module.Interpreter = cpython.Is(im.Module.Path)
		return
	}
	if im.Binary == nil || im.Module.System {
		return
	}
	found, err := cpython.Find(im.Binary, im.Module.Bias)
	if err != nil {
		p.gapOnce(at, fmt.Sprintf("the Python frames of %s are not read: %v", filepath.Base(im.Module.Path), err))
	}
	if found != nil {
		im.Module.Interpreter = cpython.Is(im.Module.Path)
		p.hosted = &hosted{found, addrspace.NewInterpreted(im.Module)}
	}
}

// forgetInterpreter is told of every image that is unloaded.
func (p *process) forgetInterpreter(im *addrspace.Image) {
	if p.hosted != nil && p.hosted.Module == im.Module {
		p.hosted = nil
	}
}

// showsInterpreter reports a probe whose stack is worth the interpreter's frames.
// Registrations come by the thousand as a library is loaded, and the stack of the load has the same ones.
func showsInterpreter(pr *probe.Probe) bool {
	return pr.Stack && !slices.Contains([]probe.Kind{probe.HandlerRegister, probe.TLSRegister, probe.ExitNow}, pr.Kind)
}

// holding returns the probes to place in a process that may have an interpreter.
func (p *process) holding(probes []*probe.Probe) []*probe.Probe {
	if p.hosted == nil {
		return probes
	}
	probes = slices.Clone(probes)
	for i, pr := range probes {
		if showsInterpreter(pr) {
			probes[i] = new(*pr)
			probes[i].Hold = true
		}
	}
	return probes
}

// look returns the interpreter at a hit, or nil if there is none or the thread is not held.
func (p *process) look(hit *backend.Hit) interpreter.View {
	if p.hosted == nil || hit.Memory == nil || !showsInterpreter(hit.Probe) {
		return nil
	}
	return p.hosted.Look(hit.Memory)
}

// interpret adds the interpreter's frames to the stack of a hit, which has just been unwound.
func (p *process) interpret(hit *backend.Hit, stack *trace.Stack) *trace.Stack {
	view := p.look(hit)
	if view == nil {
		return stack
	}
	return p.merge(view, p.space.Handle(hit.TP), stack, p.frames)
}

func (p *process) merge(view interpreter.View, handle uint64, stack *trace.Stack, frames []unwind.Frame) *trace.Stack {
	calls := view.Calls(handle, frames, stack.Complete)
	return p.hosted.Merge(stack, calls.In, calls.Beyond, calls.Cut)
}

func (p *process) describe(t interpreter.Thread) *trace.InterpreterThread {
	event := &trace.InterpreterThread{Name: t.Name, Awaited: t.Awaited, Iterating: t.Iterating}
	if t.Body.Function != "" {
		event.Body = p.hosted.Location(0, []trace.Frame{t.Body})
	}
	return event
}

// starting describes the thread that a hit of pthread_create is about to start, or returns nil.
func (p *process) starting(hit *backend.Hit) *trace.InterpreterThread {
	if view := p.look(hit); view != nil {
		if t, ok := view.Starting(p.space.Handle(hit.TP)); ok {
			return p.describe(t)
		}
	}
	return nil
}

// introduce follows the creation of a thread with what the interpreter knows of it.
func (p *process) introduce(creator *thread, created *trace.ThreadCreate) {
	if event := creator.starting; event != nil {
		event.At, event.Thread = created.At, created.Child
		p.emit(event)
	}
	creator.starting = nil
}

// census describes the other threads as an interpreter begins to shut down, which it does by destroying
// their frames. They are not held, but the caller has the interpreter's lock, so those frames stand still.
func (p *process) census(hit *backend.Hit) {
	view := p.look(hit)
	if view == nil {
		return
	}
	for _, tid := range sortedKeys(p.threads) {
		handle := p.threads[tid].handle
		if t, ok := view.Thread(handle); ok && tid != hit.TID {
			event := p.describe(t)
			event.At, event.Thread, event.Stack = p.at(hit.At), tid, p.merge(view, handle, &trace.Stack{}, nil)
			p.emit(event)
		}
	}
}

// interpretCapture adds to the stacks and the waits of a capture, and returns the interpreter's events for it.
func (p *process) interpretCapture(scene *evidence.Scene) []trace.Event {
	if p.hosted == nil || scene.Capture.Memory == nil {
		return nil
	}
	view := p.hosted.Look(scene.Capture.Memory)
	state := view.State()
	whole := &trace.InterpreterState{At: scene.At, Closed: state.Closed}
	if n := len(state.Locks); n > 0 {
		whole.Holder = p.handles[state.Locks[n-1].Holder]
	}
	events := []trace.Event{whole}
	known := map[*evidence.Thread]interpreter.Thread{}
	awaited := 0
	for _, t := range scene.Threads {
		t.Event.Stack = p.merge(view, p.space.Handle(t.TP), t.Event.Stack, t.Frames)
		about, ok := view.Thread(p.space.Handle(t.TP))
		if !ok {
			continue
		}
		known[t] = about
		if about.Awaited && !about.JoinsAll && awaited == 0 {
			awaited = t.TID
		}
		event := p.describe(about)
		event.At, event.Thread = scene.At, t.TID
		events = append(events, event)
	}
	for _, t := range scene.Threads {
		joined := p.handles[known[t].Joins]
		if known[t].JoinsAll {
			joined = awaited
		}
		p.interpretWait(t, state, joined)
	}
	return events
}

// interpretWait tells the waits that libc knows only as a condition variable or a semaphore.
func (p *process) interpretWait(t *evidence.Thread, state interpreter.State, joined int) {
	w := &t.Event.Wait
	for _, lock := range state.Locks {
		// The wait for the lock has a time-out, but only so as to ask its holder to let go.
		if evidence.Futex(p.space.Arch, t)-lock.Addr < lock.Size {
			*w = trace.Wait{Kind: trace.WaitInterpreterLock, Syscall: "futex", On: trace.Pointer{Addr: lock.Addr}}
			// A holder is itself in that wait as it hands the lock over.
			if holder := p.handles[lock.Holder]; holder != t.TID {
				w.Owner = holder
			}
			w.Timed = w.Owner == 0
			return
		}
	}
	if joined != 0 && w.Syscall == "futex" {
		w.Kind, w.Owner = trace.WaitJoin, joined
	}
}

// closeInterpreter records a hit that marks the last step of an interpreter's shutdown, if that is who made the call.
func (p *process) closeInterpreter(t *thread, w *watch, hit *backend.Hit) {
	caller, _, _ := w.image.Binary.FunctionExtent(hit.Values[1] - hit.Bias)
	if n := len(t.shutdowns); n > 0 && t.shutdowns[n-1].entry == hit.Bias+caller {
		p.emit(&trace.InterpreterClose{At: p.at(hit.At)})
	}
}
