package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// A failing operand is worked out as a chain of loads. Its origin is the link at which the chain goes
// bad: the last cell that the program can write, and whose content leads to the very address that
// faulted. For an abort it is the cell that the failed check tested. A rerun watches these cells.

const (
	// nullArea is how far from 0 a null pointer's fields and elements reach.
	nullArea = 1 << 16
	// maxTested bounds the cells that are only a hint, since there are few watchpoints.
	maxTested = 4
)

// origins emits the cells that a crashed thread's bad value came from, and reports whether there are any.
func (c *collector) origins(t *Thread, path []*scope) bool {
	if len(path) == 0 {
		return false
	}
	found := c.badPointers(t, path)
	if !slices.ContainsFunc(found, func(o *trace.Origin) bool { return o.Kind == trace.OriginPointer }) {
		if sure := c.rewound(t, path[0]); sure != nil {
			found = sure
		}
	}
	if len(found) == 0 {
		found = c.failedCheck(t, path)
	}
	if len(found) == 0 {
		found = c.nullInstead(t, path)
	}
	if _, faulted := FaultAddress(c.Scene, t); len(found) == 0 && !faulted {
		for _, s := range slices.Backward(path) {
			// What a cleanup both tests and writes is its mark of having run.
			whole := c.reader.Function(s.site.Entry, frameBudget)
			for _, cell := range c.testedBefore(s) {
				if whole.Does(cell.Cell.Addr)&(disasm.Write|disasm.Clear) != 0 {
					found = append(found, cell)
				}
			}
		}
		found = found[:min(len(found), maxTested)]
	}
	for i, origin := range found {
		if !slices.ContainsFunc(found[:i], func(o *trace.Origin) bool { return o.Cell.Addr == origin.Cell.Addr }) {
			origin.At, origin.Cell = t.Event.At, c.pointer(t, origin.Cell.Addr)
			c.emit(origin)
		}
	}
	return len(found) > 0
}

// originsInInterpreter looks again, in the innermost functions, where one is an interpreter's. What their code
// does in general says little, but a field that one has just read is a cell like any other.
func (c *collector) originsInInterpreter(t *Thread) {
	const innermost = 4
	frames := t.Frames[t.Event.Interrupted:]
	frames = frames[:min(len(frames), innermost)]
	isInterpreter := func(f unwind.Frame) bool {
		im, _ := c.file(inside(&f))
		return im != nil && im.Module.Interpreter
	}
	if _, faulted := FaultAddress(c.Scene, t); !faulted || !slices.ContainsFunc(frames, isInterpreter) {
		return
	}
	deeper, alone := *c, *t
	deeper.program, alone.Running = newProgram(c.Space, c.Capture.Memory), nil
	deeper.interpreterToo = true
	deeper.origins(t, deeper.path(&alone, frames, t.Event.Interrupted))
}

func (c *collector) badPointers(t *Thread, path []*scope) (found []*trace.Origin) {
	for _, s := range path {
		// Of the functions that may have made a tail call, any can be the innermost.
		if s != path[0] && (s.frame != nil || path[0].frame != nil) {
			break
		}
		for _, v := range s.site.Operands {
			if origin := c.badPointer(t, s, v); origin != nil {
				found = append(found, origin)
			}
		}
	}
	return found
}

// rewound finds a bad pointer from the thread's registers. It leaves out the function's own frame,
// which holds only copies.
func (c *collector) rewound(t *Thread, s *scope) []*trace.Origin {
	if s.frame == nil {
		return nil
	}
	const redZone = 128
	sp, _ := s.frame.Regs.Get(c.Space.Arch.SP)
	for site := range s.site.Rewind(&s.frame.Regs) {
		var found []*trace.Origin
		for _, v := range site.Operands {
			origin := c.badPointer(t, s, v)
			if origin != nil && !v.Vague && (origin.Cell.Addr < sp-redZone || origin.Cell.Addr >= s.frame.CFA) {
				found = append(found, origin)
			}
		}
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

// chain returns the addresses that a value was loaded through, and whether no index is among them. Of an argument it
// prefers the copy that the frame still has, which is sure. Only one that is itself bad is followed into the caller.
func (c *collector) chain(t *Thread, s *scope, v disasm.Value) (steps []uint64, exact bool) {
	alone := *s
	alone.caller = nil
	tr := c.evaluate(t, &alone, v)
	if v.Base == disasm.Argument && s.caller != nil && (len(tr.steps) < 2 || !c.writable(tr.steps[0])) {
		return c.chain(t, s.caller, s.caller.site.Translate(v))
	}
	return tr.steps, !v.Vague
}

// badPointer returns the cell at which a value's chain of loads went bad, or nil if the chain
// does not explain the crash.
func (c *collector) badPointer(t *Thread, s *scope, v disasm.Value) *trace.Origin {
	steps, exact := c.chain(t, s, v)
	fault, faulted := FaultAddress(c.Scene, t)
	bad := slices.IndexFunc(steps, func(addr uint64) bool {
		if !faulted {
			return c.enclosing(addr) == "__cxa_pure_virtual"
		}
		return addr == fault || !c.readable(addr) && (fault-addr < near || addr < nullArea && fault < nullArea)
	})
	// A table of virtual functions is constant. What was written is the object's pointer to it.
	for _, cell := range slices.Backward(steps[:max(bad, 0)]) {
		if !c.writable(cell) {
			continue
		}
		origin := &trace.Origin{Cell: trace.Pointer{Addr: cell}, Size: int(c.wordSize())}
		// An index cannot have come before the load of a variable that is just this one word.
		if exact || cell == steps[0] && c.flagSize(cell) == origin.Size {
			return origin
		}
		if content, _ := c.word(cell); content == 0 {
			origin.Kind = trace.OriginNull
			return origin
		}
		break
	}
	return nil
}

// failedCheck returns the cell that alone decided that the thread would fail, if there is one.
func (c *collector) failedCheck(t *Thread, path []*scope) []*trace.Origin {
	var check *scope
	// A compiler that sees a null pointer being used puts the constant in its place, behind the test.
	if s := path[0]; s.site.Call == nil && len(s.site.Operands) == 1 && isNull(s.site.Operands[0]) {
		check = s
	}
	// Otherwise the check is in the outermost of the functions that never return.
	for _, s := range path {
		if !s.site.Final {
			break
		}
		if len(s.site.Guards) > 0 {
			check = s
		}
	}
	if check == nil || len(check.site.Guards) != 1 {
		return nil
	}
	steps, exact := c.chain(t, check, check.site.Guards[0])
	if !exact || len(steps) < 2 || !c.writable(steps[len(steps)-2]) {
		return nil
	}
	cell := steps[len(steps)-2]
	return []*trace.Origin{{Kind: trace.OriginCheck, Cell: trace.Pointer{Addr: cell}, Size: c.flagSize(cell)}}
}

// nullInstead is for an accessor that returns a static, or null once a flag says that the static
// is gone. The reader knows only the address, and the fault shows that it was the other.
func (c *collector) nullInstead(t *Thread, path []*scope) (found []*trace.Origin) {
	fault, faulted := FaultAddress(c.Scene, t)
	if !faulted || fault >= nullArea || len(path[0].site.Operands) != 1 {
		return nil
	}
	static := c.evaluate(t, path[0], path[0].site.Operands[0]).steps
	if len(static) == 0 || !c.Mapped(static[0]) {
		return nil
	}
	for _, s := range path[:min(len(path), maxAccessorDepth)] {
		for _, origin := range c.testedBefore(s) {
			origin.Instead = static[0]
			found = append(found, origin)
		}
	}
	return found[:min(len(found), maxTested)]
}

// testedBefore returns the variables that a function has tested on its way to where it is, the nearest first.
func (c *collector) testedBefore(s *scope) (found []*trace.Origin) {
	for _, ref := range s.site.Before {
		cell, exact := ref.Data.Exact()
		isNew := !slices.ContainsFunc(found, func(o *trace.Origin) bool { return o.Cell.Addr == cell })
		tested := exact && ref.Access&disasm.Test != 0 && ref.Depth <= maxAccessorDepth
		if tested && isNew && c.writable(cell) {
			found = append(found, &trace.Origin{Kind: trace.OriginTested, Cell: trace.Pointer{Addr: cell},
				Size: c.flagSize(cell)})
		}
	}
	return found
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

// FaultAddress returns the address that a crashed thread could not use, even if a handler caught the fault. It
// needs [Collect] to have run.
func FaultAddress(scene *Scene, t *Thread) (addr uint64, ok bool) {
	capture := scene.Capture
	if t.TID != capture.TID {
		return 0, false
	}
	if capture.Code > 0 {
		isFault := capture.Signal == int(unix.SIGSEGV) || t.Event.Interrupted > 0
		return capture.Fault, isFault && givesAddress(capture.Code)
	}
	signal := &scene.Space.Arch.Signal
	if t.Event.Interrupted == 0 || signal.Faults == nil {
		return 0, false
	}
	// The kernel saves the number of the trap, and the address of a page fault, with the registers.
	p := newProgram(scene.Space, t.Stack)
	context, _ := t.Frames[t.Event.Interrupted-1].Regs.Get(scene.Space.Arch.SP)
	trap, _ := p.word(context + signal.TrapAt)
	addr, _ = p.word(context + signal.AddressAt)
	return addr, trap == signal.PageFault
}

// givesAddress reports whether a fault's si_code is one that comes with the address that was accessed.
func givesAddress(code int) bool {
	const unmapped, forbidden, wrongTag = 1, 2, 9
	return code == unmapped || code == forbidden || code == wrongTag
}

// PointerTo returns a variable of the program that points to a block, or zero.
func PointerTo(scene *Scene, block uint64) trace.Pointer {
	return pointerIn(scene, block, func(m *trace.Module) bool { return !m.System })
}

func pointerIn(scene *Scene, block uint64, among func(*trace.Module) bool) trace.Pointer {
	budget := uint64(16 << 20)
	p := newProgram(scene.Space, scene.Capture.Memory)
	for _, im := range scene.Space.Images() {
		if im.Binary == nil || !among(im.Module) {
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
