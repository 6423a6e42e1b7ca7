package addrspace

import (
	"strings"

	"github.com/ortrace/ortrace/tracer/trace"
)

// NameRustBody sets the Body of a thread that Rust's standard library starts. words follow the first in the start
// routine's argument. Which of them is the vtable of the thread's closure depends on the release.
func (s *Space) NameRustBody(thread *trace.ThreadCreate, words []uint64) {
	for _, vtable := range words {
		im := s.Loaded(vtable)
		if im == nil || im.Binary == nil || im.Module.System {
			continue
		}
		s.later(func() {
			if thread.Body == nil && strings.HasSuffix(thread.Routine.Symbol(), "::new::thread_start") {
				thread.Body = im.rustBody(vtable)
			}
		})
	}
}

// rustBody is for naming jobs, which alone use the table of bodies.
func (im *Image) rustBody(vtable uint64) *trace.Location {
	body, known := im.rustBodies[vtable]
	if known {
		return body
	}
	if addr, frame, ok := im.Binary.RustThreadBody(vtable - im.Module.Bias); ok {
		body = &trace.Location{Module: im.Module, Addr: addr + im.Module.Bias, Frames: []trace.Frame{trace.Frame(frame)}}
	}
	intern(im.rustBodies, vtable, body)
	return body
}
