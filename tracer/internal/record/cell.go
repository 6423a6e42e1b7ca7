package record

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/evidence"
	"github.com/ortrace/ortrace/tracer/internal/interpreter"
	"github.com/ortrace/ortrace/tracer/trace"
)

// maxWrites bounds what one cell may cost, since each write stops its thread.
const maxWrites = 20_000

// Cell is memory whose writes are to be watched, in every process that loads the file at Path.
type Cell struct {
	Path string
	// Addr is an address in that file, unless it is Absolute.
	Addr     uint64
	Absolute bool
	Size     int
}

// watchedCell is a Cell in one process. Its addr is 0 while it is not watched.
type watchedCell struct {
	addr, value  uint64
	size, writes int
	// last is the latest write that changed the value, or nil.
	last *change
	// notices marks the cell by which the library announces a free.
	notices bool
}

type change struct {
	kind     trace.HarmKind
	usable   bool
	time     int64
	tp       uint64
	frames   []unwind.Frame
	complete bool
	calls    interpreter.Calls
}

// watchCells starts on the cells of an image that was just loaded.
func (p *process) watchCells(im *addrspace.Image) {
	if p.observation == nil {
		return
	}
	p.noticeFrees(im)
	for i, cell := range p.observation.Cells[:min(len(p.observation.Cells), backend.MaxCells)] {
		if cell.Path != im.Module.Path || i == noticeCell && p.observation.Notice != 0 {
			continue
		}
		watched := watchedCell{addr: cell.Addr, size: min(cell.Size, 8)}
		if !cell.Absolute {
			watched.addr += im.Module.Bias
		}
		watched.value = watched.read(p.memory())
		p.cells[i] = watched
		p.updateCells()
	}
}

func (p *process) updateCells() {
	var addrs [backend.MaxCells]uint64
	for i, cell := range p.cells {
		addrs[i] = cell.addr
	}
	p.placer.(backend.CellWatcher).WatchCells(p.pid, addrs, p.Recorder)
}

// read returns 0 for memory that is yet to be mapped, as that is what it will hold.
func (c *watchedCell) read(memory io.ReaderAt) uint64 {
	var word [8]byte
	_, _ = memory.ReadAt(word[:c.size], int64(c.addr))
	return binary.LittleEndian.Uint64(word[:])
}

// Written implements backend.CellSink.
func (r *Recorder) Written(write *backend.Write) {
	defer r.contain(write.At)
	p, t := r.thread(write.At)
	if p == nil || p.cells[write.Cell].addr == 0 {
		return
	}
	p.identify(t, write.TP)
	cell := &p.cells[write.Cell]
	cell.writes++
	if cell.writes > maxWrites {
		r.memoryGap(write.At, fmt.Sprintf("the cell at %#x was given up after %d writes", cell.addr, maxWrites))
		*cell = watchedCell{}
		p.updateCells()
		return
	}
	if cell.notices {
		p.notice(write)
		return
	}
	value := cell.read(write.Memory)
	last := &change{kind: trace.HarmChanged, time: write.Time, tp: write.TP}
	switch {
	case value == cell.value:
		return
	case value == 0:
		last.kind = trace.HarmCleared
	case cell.value == 0:
		last.kind = trace.HarmSet
	}
	_, err := write.Memory.ReadAt(make([]byte, 1), int64(value))
	last.usable = err == nil
	last.frames, last.complete = unwind.Walk(p.space.Arch, write.Regs, write.Memory, p.space, nil)
	// The thread is just past the instruction that wrote, as it would be after a call.
	last.frames[0].Exact = false
	last.calls = p.interpretedCalls(write.Memory, write.TP, last.frames, last.complete)
	cell.value, cell.last = value, last
}

// Unwatched implements backend.CellSink.
func (r *Recorder) Unwatched(at backend.At, err error) {
	if p := r.processes[at.PID]; p != nil {
		clear(p.cells[:])
	}
	r.memoryGap(at, fmt.Sprintf("writes were not observed, as the processor's debug registers cannot be set: %v", err))
}

// lastWrite returns the write that gave a cell its value, or nil if the cell was not watched or the kernel wrote to it.
func (p *process) lastWrite(scene *evidence.Scene, origin *trace.Origin) *trace.Harm {
	for _, cell := range p.cells {
		if cell.addr != origin.Cell.Addr || scene.Capture.Memory == nil || cell.read(scene.Capture.Memory) != cell.value {
			continue
		}
		if cell.last == nil && cell.value != 0 {
			return nil
		} else if cell.last == nil {
			return &trace.Harm{Kind: trace.HarmNone, Data: origin.Cell}
		}
		harm := p.harmBy(cell.last.tp, cell.last.time)
		harm.Kind, harm.Usable, harm.Data = cell.last.kind, cell.last.usable, origin.Cell
		harm.Stack = p.wholeStack(scene, cell.last.frames, cell.last.complete, cell.last.calls, 0)
		return harm
	}
	return nil
}
