package unwind

import (
	"encoding/binary"
	"io"
	"math"
	"sync"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// MaxDepth is the greatest number of frames that Walk returns.
const MaxDepth = 128

// Module is a binary as one process has loaded it.
type Module struct {
	Table *Table
	// Bias is a run-time address minus its link-time address.
	Bias uint64
	// Code returns up to n bytes at a link-time address, from executable segments only.
	Code func(addr uint64, n int) []byte
}

// Space is the modules of a process.
type Space interface {
	// Find returns the module at a run-time address.
	Find(pc uint64) (Module, bool)
}

// Frame is one call in progress.
type Frame struct {
	PC uint64
	// Exact says that PC is the instruction itself, as in the first frame, a
	// signal trampoline or the frame it interrupted. Otherwise it is a return address.
	Exact bool
	// Guessed says that neither a table nor a frame pointer led to this frame.
	Guessed bool
	// Signal marks the trampoline that a signal handler returns to.
	Signal bool
	// CFA is the caller's stack pointer, or zero if that is unknown.
	CFA uint64
	// Regs holds the registers that could be recovered.
	Regs arch.Regs
}

// instruction returns an address within the frame's current instruction. A call
// that never returns may be the last one, so that PC is in the next function.
func (f *Frame) instruction() uint64 {
	if f.Exact {
		return f.PC
	}
	return f.PC - 1
}

// outcome is the result of one attempt to find a frame's caller.
type outcome uint8

const (
	lost outcome = iota
	found
	outermost
)

type walker struct {
	arch  *arch.Arch
	mem   io.ReaderAt
	space Space

	// The window saves a call to mem, perhaps a system call, for most words.
	window      [512]byte
	windowStart uint64
	windowSize  uint64
}

var walkers = sync.Pool{New: func() any { return new(walker) }}

// Walk returns the stack of a thread, innermost frame first, reusing the storage
// of into. mem is read by address and may hold only part of the stack.
// complete reports whether the walk reached the start of the thread.
func Walk(a *arch.Arch, regs arch.Regs, mem io.ReaderAt, space Space, into []Frame) (frames []Frame, complete bool) {
	frames = into[:0]
	pc, ok := regs.Get(a.PC)
	if !ok {
		return frames, false
	}
	w := walkers.Get().(*walker)
	w.arch, w.windowSize = a, 0
	w.mem, w.space = mem, space
	defer func() {
		w.mem, w.space = nil, nil
		walkers.Put(w)
	}()
	caller := Frame{PC: pc, Exact: true, Regs: regs}
	for len(frames) < MaxDepth {
		frames = append(frames, caller)
		if result := w.step(&frames[len(frames)-1], &caller); result != found {
			return frames, result == outermost
		}
	}
	return frames, false
}

func (w *walker) load(addr uint64) (uint64, bool) {
	word := uint64(w.arch.WordSize)
	if addr > math.MaxInt64-uint64(len(w.window)) {
		return 0, false
	}
	if addr < w.windowStart || addr+word > w.windowStart+w.windowSize {
		n, _ := w.mem.ReadAt(w.window[:], int64(addr))
		if n < int(word) {
			// Some readers refuse a range that they hold only part of.
			n, _ = w.mem.ReadAt(w.window[:word], int64(addr))
		}
		w.windowStart, w.windowSize = addr, uint64(max(n, 0))
		if w.windowSize < word {
			return 0, false
		}
	}
	if word == 4 {
		return uint64(binary.LittleEndian.Uint32(w.window[addr-w.windowStart:])), true
	}
	return binary.LittleEndian.Uint64(w.window[addr-w.windowStart:]), true
}

// step finds the caller of f, and sets the CFA of f.
func (w *walker) step(f, caller *Frame) outcome {
	at := f.instruction()
	m, _ := w.space.Find(at)
	r := m.Table.row(at - m.Bias)
	if r == nil {
		r = w.trampoline(m, f.PC-m.Bias)
	}
	var result outcome
	switch {
	case r == nil:
		result = w.withoutTable(f, caller, m)
	case r.golang:
		result = w.leaveGo(r, f, caller)
	default:
		// A handler returns to the first instruction of the trampoline, which follows no call.
		f.Exact = f.Exact || r.signal
		f.Signal = r.signal
		if r.cfa.kind == ruleRegister && r.cfa.from == w.arch.FP {
			w.findFramePointer(f, m)
		}
		result = w.apply(r, f, caller)
	}
	if result == found {
		f.CFA, _ = caller.Regs.Get(w.arch.SP)
	}
	return result
}

func (w *walker) apply(r *row, f, caller *Frame) outcome {
	if r.outermost {
		return outermost
	}
	cfa, ok := w.value(&r.cfa, &f.Regs, 0)
	if !ok {
		return lost
	}
	*caller = Frame{Exact: r.signal}
	caller.Regs.Set(w.arch.SP, cfa)
	for i := range r.rules {
		if value, ok := w.value(&r.rules[i], &f.Regs, cfa); ok {
			caller.Regs.Set(r.rules[i].reg, value)
		}
	}
	pc, ok := caller.Regs.Get(w.arch.PC)
	caller.PC = pc &^ w.arch.SignatureBits
	caller.Regs.Set(w.arch.PC, caller.PC)
	sp, _ := f.Regs.Get(w.arch.SP)
	goesNowhere := caller.PC == 0 || cfa == sp && caller.PC == f.PC
	// A signal may well have interrupted a jump to 0.
	if !ok || goesNowhere && !r.signal {
		return lost
	}
	return found
}

func (w *walker) value(r *rule, regs *arch.Regs, cfa uint64) (uint64, bool) {
	switch r.kind {
	case ruleSame:
		return regs.Get(r.reg)
	case ruleAtOffset:
		return w.load(cfa + uint64(r.offset))
	case ruleIsOffset:
		return cfa + uint64(r.offset), true
	case ruleRegister:
		value, ok := regs.Get(r.from)
		return value + uint64(r.offset), ok
	case ruleIsExpression:
		return w.evaluate(r.expression, regs, cfa)
	case ruleAtExpression:
		if addr, ok := w.evaluate(r.expression, regs, cfa); ok {
			return w.load(addr)
		}
	}
	return 0, false
}

// leaveGo leaves a Go function. Go's table gives the size of a frame but says
// nothing of the saved frame pointer, nor of switches between stacks, which
// only the frame pointer crosses.
func (w *walker) leaveGo(r *row, f, caller *Frame) outcome {
	word := uint64(w.arch.WordSize)
	hasFrame := uint64(r.cfa.offset) > word
	chained := hasFrame && !f.Exact && !r.outermost
	if chained && w.byFramePointer(f, caller) {
		return found
	}
	// A goroutine starts as if goexit had called it, with no frame pointer.
	if fp, ok := f.Regs.Get(w.arch.FP); ok && fp == 0 && !f.Exact {
		return outermost
	}
	result := w.apply(r, f, caller)
	if cfa, _ := caller.Regs.Get(w.arch.SP); result == found && hasFrame {
		if fp, ok := w.load(cfa - 2*word); ok {
			caller.Regs.Set(w.arch.FP, fp)
		}
	}
	return result
}
