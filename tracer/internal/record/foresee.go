package record

import (
	"sync"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/probe"
)

// systemLibcs are the places where distributions keep glibc.
var systemLibcs = []string{"/lib/x86_64-linux-gnu/libc.so.6", "/lib64/libc.so.6"}

// foreseeLibc searches the system's libc while the program is being started. That
// is the largest part of ortrace's own start, and the program nearly always uses this libc.
func (r *Recorder) foreseeLibc() {
	for _, path := range systemLibcs {
		if libc, err := r.binaries.Open("", path); err == nil {
			r.libc, r.libcProbes = libc, sync.OnceValue(func() *probe.Set { return probe.Find(libc) })
			go func() {
				defer func() { _ = recover() }() // A panic comes again in find, where it is reported.
				r.libcProbes()
			}()
			return
		}
	}
}

func (r *Recorder) find(binary *symbolize.Binary) *probe.Set {
	if binary == r.libc {
		return r.libcProbes()
	}
	return probe.Find(binary)
}
