// Package inspect reads the state of libc out of a live process, without
// stopping it. It is internal to ortrace and may change in any release.
package inspect

import (
	"io"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/internal/backend"
)

// Image is a binary as it is mapped.
type Image struct {
	Binary *symbolize.Binary
	Bias   uint64
}

// Process is a view of a process.
type Process struct{}

// Thread is a thread that libc knows.
type Thread struct {
	Handle, Routine, Arg uint64
	TID                  int
	Detached             bool
}

// Key is a live pthread key.
type Key struct {
	Key        int
	Destructor uint64
}

// Handler is a pending call.
type Handler struct{ Function, Object, DSO uint64 }

func New(mem io.ReaderAt, a *arch.Arch, images []Image) *Process { return &Process{} }
func Loader(mem io.ReaderAt, a *arch.Arch, rDebug uint64) (*backend.Loader, error) {
	return &backend.Loader{}, nil
}
func (p *Process) RDebug() uint64                                           { return 0 }
func (p *Process) Threads() []Thread                                        { return nil }
func (p *Process) Keys() []Key                                              { return nil }
func (p *Process) KeyValue(tp uint64, key int) uint64                       { return 0 }
func (p *Process) Handlers() []Handler                                      { return nil }
func (p *Process) TLSDestructors(tp uint64) []Handler                       { return nil }
func (p *Process) TLSBlock(tp, linkMap uint64) (base uint64, ok bool)       { return 0, false }
func (p *Process) StaticTLS(linkMap uint64) (offsetBelowTP uint64, ok bool) { return 0, false }
func (p *Process) AbortMessage() string                                     { return "" }
func (p *Process) MutexOwner(addr uint64) (tid int, ok bool)                { return 0, false }
func (p *Process) LoaderLock(addr uint64) bool                              { return false }
func (p *Process) ThreadAt(futex uint64) (handle uint64, ok bool)           { return 0, false }
