package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// A failing operand is worked out as a chain of loads. Its origin is the link at which the chain goes
// bad: the last cell that the program can write, and whose content leads to the very address that
// faulted. For an abort it is the cell that the failed check tested. A rerun watches these cells.

// origins emits the cells that a crashed thread's bad value came from.
func (c *collector) origins(t *Thread, path []*scope) {
	var seen []uint64
	emit := func(cell uint64, check bool) {
		if cell == 0 || slices.Contains(seen, cell) {
			return
		}
		seen = append(seen, cell)
		origin := &trace.Origin{At: t.Event.At, Cell: c.pointer(t, cell), Size: int(c.wordSize()), Check: check}
		if check {
			origin.Size = c.flagSize(cell)
		}
		c.emit(origin)
	}
	if len(path) == 0 {
		return
	}
	for _, s := range path {
		// Of the functions that may have made a tail call, any can be the innermost.
		if s != path[0] && (s.frame != nil || path[0].frame != nil) {
			break
		}
		for _, v := range s.site.Operands {
			emit(c.badCell(t, c.evaluate(t, s, v).steps), false)
		}
	}
	if s := c.failedCheck(t, path); s != nil && len(seen) == 0 {
		for _, v := range s.site.Guards {
			if tr := c.evaluate(t, s, v); tr.rooted && v.Loads > 0 && len(tr.steps) > 1 && c.writable(tr.steps[len(tr.steps)-2]) {
				emit(tr.steps[len(tr.steps)-2], true)
			}
		}
	}
}

// badCell returns the cell at which a chain of loads went bad, or 0 if the chain does not explain the crash.
func (c *collector) badCell(t *Thread, steps []uint64) uint64 {
	const nullArea = 1 << 16
	if len(steps) < 2 {
		return 0
	}
	fault, faulted := FaultAddress(c.Scene, t)
	bad := slices.IndexFunc(steps, func(addr uint64) bool {
		if !faulted {
			return c.enclosing(addr) == "__cxa_pure_virtual"
		}
		return !c.readable(addr) && (fault-addr < near || addr < nullArea && fault < nullArea)
	})
	// A table of virtual functions is constant. What was written is the object's pointer to it.
	for _, cell := range slices.Backward(steps[:max(bad, 0)]) {
		if c.writable(cell) {
			return cell
		}
	}
	return 0
}

// failedCheck returns the scope whose conditions decided that the thread would fail, or nil.
func (c *collector) failedCheck(t *Thread, path []*scope) (check *scope) {
	// A compiler that sees a null pointer being used puts the constant in its place, behind the test.
	if s := path[0]; !s.site.Final && s.site.Call == nil && len(s.site.Operands) == 1 && isNull(s.site.Operands[0]) {
		return s
	}
	for _, s := range path {
		if !s.site.Final {
			break
		}
		if len(s.site.Guards) > 0 {
			check = s
		}
	}
	return check
}

func isNull(v disasm.Value) bool {
	n, exact := v.Exact()
	return exact && n < near
}

// writable reports memory that the program's own code may change.
func (c *collector) writable(addr uint64) bool {
	im, at := c.file(addr)
	if im == nil {
		return c.readable(addr)
	}
	if start, data, _ := im.Binary.Section(".data.rel.ro"); at-start < uint64(len(data)) {
		return false
	}
	return !c.constant(c.Space.Pointer(addr))
}

// flagSize returns how many bytes of a tested cell are sure to belong to it.
func (c *collector) flagSize(cell uint64) int {
	if im, at := c.file(cell); im != nil {
		if v, ok := im.Binary.VariableSymbol(at); ok && v.Addr == at && v.Size > 0 && v.Size <= c.wordSize() {
			return int(v.Size)
		}
	}
	return 1
}

// FaultAddress returns the address that a crashed thread could not use, even if a handler caught the fault. It needs [Collect] to have run.
func FaultAddress(scene *Scene, t *Thread) (addr uint64, ok bool) {
	const lastCodeWithAddress = 2
	capture := scene.Capture
	if t.TID != capture.TID {
		return 0, false
	}
	if capture.Code > 0 {
		isFault := capture.Signal == int(unix.SIGSEGV) || t.Event.Interrupted > 0
		return capture.Fault, isFault && capture.Code <= lastCodeWithAddress
	}
	if t.Event.Interrupted == 0 || scene.Space.Arch != arch.AMD64 {
		return 0, false
	}
	// The kernel saves the number of the trap, and the address of a page fault, with the registers.
	const trapOffset, addressOffset, pageFault = 200, 216, 14
	p := newProgram(scene.Space, t.Stack)
	context, _ := t.Frames[t.Event.Interrupted-1].Regs.Get(scene.Space.Arch.SP)
	trap, _ := p.word(context + trapOffset)
	addr, _ = p.word(context + addressOffset)
	return addr, trap == pageFault
}

// PointerTo returns a variable of the program that points to a block, or zero.
func PointerTo(scene *Scene, block uint64) trace.Pointer {
	budget := uint64(16 << 20)
	p := newProgram(scene.Space, scene.Capture.Memory)
	for _, im := range scene.Space.Images() {
		if im.Binary == nil || im.Module.System {
			continue
		}
		for _, segment := range im.Binary.Segments() {
			if !segment.Write || segment.Size > budget {
				continue
			}
			budget -= segment.Size
			start := (im.Module.Bias + segment.Addr) &^ (p.wordSize() - 1)
			if i := slices.Index(p.words(start, segment.Size+p.wordSize()-1), block); i >= 0 {
				return scene.Space.Pointer(start + uint64(i)*p.wordSize())
			}
		}
	}
	return trace.Pointer{}
}
