package ebpf

import (
	"fmt"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/trace"
)

// losses is what did not fit in the ring.
type losses struct {
	// reported is the programs' count of lost events as of the time checked.
	reported uint64
	checked  int64
	// cuts counts the stacks that were cut short, from firstCut to lastCut.
	cuts              int
	firstCut, lastCut int64
}

func (l *losses) cut(now int64) {
	l.cuts++
	if l.cuts == 1 {
		l.firstCut = now
	}
	l.lastCut = max(l.lastCut, now)
}

func (b *Backend) reportLosses() {
	// A loss is counted a moment after it happens, and long before this much has passed.
	const margin = 1_000_000
	l, before := &b.losses, backend.Now()
	if lost := b.kernel.lost(); lost > l.reported {
		n := int(lost - l.reported)
		b.sink.Gap(backend.At{Time: backend.Now()}, trace.GapLost, l.checked-margin, n,
			fmt.Sprintf("%d events were lost because ortrace fell behind; --backend ptrace loses none", n))
		l.reported = lost
	}
	l.checked = before
}

func (b *Backend) reportCuts() {
	if l := &b.losses; l.cuts > 0 {
		b.sink.Gap(backend.At{Time: l.lastCut}, trace.GapDetail, l.firstCut, 0, fmt.Sprintf("%d stacks were cut short because ortrace fell behind", l.cuts))
	}
}
