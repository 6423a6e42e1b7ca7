package record

import (
	"runtime"
	"time"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
)

const releaseEvery = 250 * time.Millisecond

// systemLibcs are the places where distributions keep glibc.
var systemLibcs = []string{"/lib/" + arch.Host().Triplet + "/libc.so.6", "/lib64/libc.so.6"}

// Binaries opens the files of traced programs and finds their probes.
type Binaries struct {
	*symbolize.Cache
	// libc is the system's, if it was found, and libcProbes waits for its search.
	libc       *symbolize.Binary
	libcProbes func() *probe.Set
}

// NewBinaries searches the system's libc in the background, while the back end and the program are
// being started. That is a large part of ortrace's own start, and the program nearly always uses this libc.
func NewBinaries(options symbolize.Options) *Binaries {
	b := &Binaries{Cache: symbolize.NewCache(options)}
	for _, path := range systemLibcs {
		if libc, err := b.Open("", path); err == nil {
			b.libc, b.libcProbes = libc, probe.InBackground(func() *probe.Set { return search(libc) })
			runtime.Gosched() // The search takes longest, so it should not be the one to wait for a new thread.
			break
		}
	}
	return b
}

func (b *Binaries) find(binary *symbolize.Binary) *probe.Set {
	if binary == b.libc {
		return b.libcProbes()
	}
	return search(binary)
}

func search(binary *symbolize.Binary) *probe.Set { return probe.WithHooks(binary, probe.Find(binary)) }

func (r *Recorder) neededBinaries() map[*symbolize.Binary]bool {
	needed := map[*symbolize.Binary]bool{r.binaries.libc: true}
	for _, p := range r.processes {
		for im := range p.space.Known() {
			needed[im.Binary] = true
		}
	}
	return needed
}

// releaseIfDue is releaseBinaries for what may happen thousands of times a second, such as the end of a library.
func (r *Recorder) releaseIfDue() {
	if backend.Now()-r.released > int64(releaseEvery) {
		r.releaseBinaries()
	}
}

// releaseBinaries closes the files that no traced process needs any more, so that a job which builds, runs
// and deletes programs gets its disk back. Names that are yet to be written are read first.
func (r *Recorder) releaseBinaries() {
	r.released = backend.Now()
	r.releaseRoots()
	needed := r.neededBinaries()
	if finish := r.binaries.Trim(func(b *symbolize.Binary) bool { return needed[b] }); finish != nil {
		r.later(finish)
		r.out.hurry()
	}
}
