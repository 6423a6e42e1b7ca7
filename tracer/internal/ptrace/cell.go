package ptrace

import (
	"errors"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"golang.org/x/sys/unix"
)

// Debug registers belong to a thread, and can only be set while it is stopped. So a process
// says what is to be watched, and each thread is brought up to date when it next goes on.

type cells = [backend.MaxCells]uint64

var _ backend.CellWatcher = (*Backend)(nil)

// WatchCells implements backend.CellWatcher.
func (b *Backend) WatchCells(pid int, addrs cells, sink backend.CellSink) {
	if p := b.process(pid); p != nil {
		b.cellSink, p.cells = sink, addrs
		p.Freeze()
	}
}

func (b *Backend) updateCells(t *thread, wanted cells) {
	if t.cells == wanted {
		return
	}
	t.cells = wanted
	if err := t.Watch(wanted); err != nil && !errors.Is(err, unix.ESRCH) {
		b.cellSink.Unwatched(t.at(clock()), err)
	}
}

// wrote serves the trap of a watchpoint, and reports whether the thread's signal was one.
func (b *Backend) wrote(t *thread, now int64) bool {
	if b.cellSink == nil || !t.AtWatchpoint() {
		return false
	}
	t.Suppress()
	blocked := t.process().wasTrapBlocked(t)
	b.reportWrites(t, now)
	t.blockTrap(blocked)
	return true
}

// reportWrites is also called for each thread of a capture, since a
// thread can crash on a write before the loop has come to the writer's trap.
func (b *Backend) reportWrites(t *thread, now int64) {
	if t.cells == (cells{}) {
		return
	}
	written, regs := t.TakeWrites(), t.Regs()
	for cell := range t.cells {
		if written&(1<<cell) != 0 && regs != nil {
			b.pages.reset(t.process().Memory())
			write := &backend.Write{At: t.at(now), Cell: cell, TP: regs.TP(), Regs: regs.DWARF(), Memory: &b.pages}
			write.Regs.Set(regs.Arch().PC, t.process().code.truePC(t))
			b.cellSink.Written(write)
		}
	}
}
