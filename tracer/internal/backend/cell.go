package backend

import (
	"io"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// MaxCells is the number of hardware watchpoints that a thread has.
const MaxCells = 4

// CellWatcher is a back end that can stop a thread each time it has written to certain addresses. Only ptrace can.
type CellWatcher interface {
	// WatchCells replaces the addresses that are watched in a process, and is called from inside a call to the Sink.
	// An address of 0 stands for none. A forked child inherits them, and an exec drops them.
	WatchCells(pid int, cells [MaxCells]uint64, sink CellSink)
}

// CellSink receives the writes. Its calls never overlap with those of the [Sink].
type CellSink interface {
	// Written reports a write to a watched address.
	Written(write *Write)
	// Unwatched reports a thread whose writes will not be seen.
	Unwatched(at At, err error)
}

// Write is a thread that is held just after the instruction that wrote.
type Write struct {
	At
	// Cell is an index into the addresses that are watched.
	Cell   int
	TP     uint64
	Regs   arch.Regs
	Memory io.ReaderAt
}
