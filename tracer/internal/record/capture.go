package record

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/evidence"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// Capture implements backend.Sink.
func (r *Recorder) Capture(capture *backend.Capture) {
	defer r.contain(capture.At)
	p := r.processes[capture.PID]
	if p == nil || r.timedOut.Load() && capture.Reason != trace.CaptureTimeout {
		return
	}
	capture.Fault = p.space.Arch.Untagged(capture.Fault)
	if capture.Signal == int(unix.SIGSEGV) && capture.Code == segvLateTag {
		capture.Code = 0
	}
	if p.unloading != 0 {
		p.finishUnloading(capture)
	}
	if p.space.HasUnloaded() {
		p.space.Reclaim(p.generatedCode())
	}
	scene := &evidence.Scene{
		At: r.at(capture.At), Space: p.space, Capture: capture,
		Finished: p.finished, Registered: p.registered, Shutdowns: p.shutdowns, Signalled: p.signalled,
		Keys: p.keys, Handles: p.handles,
	}
	event := &trace.Capture{
		At: scene.At, Reason: capture.Reason, Signal: capture.Signal, Code: capture.Code, Fault: p.space.Pointer(capture.Fault),
	}
	if capture.Memory != nil {
		scene.Live = p.inspect(capture.Memory)
		if len(capture.Threads) > 1 || capture.Reason != trace.CaptureExit {
			scene.OuterTID = p.outerTIDs()
		}
		if capture.Reason == trace.CaptureSignal {
			event.Message = r.secrets.Text(scene.Live.AbortMessage())
		}
	}
	if capture.Reason != trace.CaptureExit {
		p.space.ShowSystem()
	}
	for i := range capture.Threads {
		scene.Threads = append(scene.Threads, p.captureThread(capture.At, &capture.Threads[i]))
	}
	if event.Message == "" {
		event.LastWords = r.secrets.Text(evidence.LastWords(scene))
	}
	var found []trace.Event
	evidence.Collect(scene, func(e trace.Event) { found = append(found, e) })
	found = append(found, p.harms(scene, found)...)
	p.endReport()
	found = append(found, p.interpretCapture(scene)...)
	r.emit(event)
	for _, t := range scene.Threads {
		r.emit(t.Event)
	}
	for _, e := range found {
		r.emit(e)
	}
	r.out.hurry()
}

func (p *process) captureThread(at backend.At, raw *backend.Thread) *evidence.Thread {
	at.TID = raw.TID
	_, t := p.thread(at)
	if t.tp == 0 {
		p.identify(t, raw.TP)
	}
	var complete bool
	p.frames, complete = unwind.Walk(p.space.Arch, raw.Regs, raw.Stack, p.space, p.frames[:0])
	raw.Regs.Untag(p.space.Arch)
	for i := range p.frames {
		p.frames[i].Regs.Untag(p.space.Arch)
	}
	p.endIfLeft(at, t, p.frames, complete)
	p.endShutdownsOff(at, t, p.frames, complete)
	captured := &evidence.Thread{
		Thread: raw, Frames: slices.Clone(p.frames), Finished: t.finished, Throw: t.throw,
		Event: &trace.ThreadCapture{At: p.at(at), Stack: p.space.Stack(p.frames, complete), Suspended: raw.Suspended},
	}
	for _, c := range t.running {
		if c.event != nil {
			captured.Running = append(captured.Running, c.event)
		}
	}
	return captured
}

const (
	// segvUnmapped is SEGV_MAPERR, the si_code of a fault at an address with no mapping.
	segvUnmapped = 1
	// segvLateTag is SEGV_MTEAERR. It tells of a wrong tag at some earlier access, and so of no address or instruction.
	segvLateTag = 8
)

// finishUnloading finds what is gone in a process that ended between the loader's
// munmap and its report, as one does when a thread is running in the library.
func (p *process) finishUnloading(capture *backend.Capture) {
	for _, im := range slices.Clone(p.space.Images()) {
		gone := capture.Signal == int(unix.SIGSEGV) && capture.Code == segvUnmapped && im.Contains(capture.Fault)
		if capture.Memory != nil {
			_, err := capture.Memory.ReadAt(make([]byte, 1), int64(im.Dynamic))
			gone = err != nil
		}
		if gone && im.LinkMap != 0 && !im.Module.Main {
			p.unload(backend.At{Time: capture.Time, PID: p.pid, TID: p.unloader}, im)
		}
	}
}
