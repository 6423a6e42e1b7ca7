package unwind

import (
	"bytes"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

const (
	// scanWords bounds the search for a return address.
	scanWords = 2048
	// scanPastPlausible is how far the search goes on for a better candidate.
	scanPastPlausible = 128
	// startSize covers a program's _start up to its call.
	startSize = 48
	// lowestCode is below anything that can be mapped.
	lowestCode = 4096
	// maxAlignment is the greatest alignment of a frame that is looked for.
	maxAlignment = 4096
)

// withoutTable finds the caller of a frame that no table describes, from the
// most reliable evidence to the least. m is zero outside every module.
func (w *walker) withoutTable(f, caller *Frame, m Module) outcome {
	if !m.hasCodeAt(f.PC-1) && !m.hasCodeAt(f.PC) {
		// Either JIT code, or a call through a stale pointer that has touched nothing but its return address.
		if f.Exact && w.returnsBy(startPath(w.arch).rowAfterPrologue(), f, caller) {
			return found
		}
	} else if result := w.byCode(f, caller, m); result != lost {
		return result
	}
	if w.byFramePointer(f, caller) {
		w.undoRealignment(f, caller)
		return found
	}
	if w.byScanning(f, caller, m) {
		return found
	}
	return lost
}

// byCode reads the function's own instructions: those from here to a return, or else those from its entry to here.
// An answer that the frame pointer does not confirm is marked as a guess.
func (w *walker) byCode(f, caller *Frame, m Module) outcome {
	t, pc := m.Table, f.PC-m.Bias
	fp, hasFP := f.Regs.Get(w.arch.FP)
	inProgramStart := t.source.Entry != 0 && pc-t.source.Entry < startSize && !f.Exact
	switch {
	case inProgramStart, insn.For(w.arch).StartsThread(m.Code, pc), !f.Exact && w.isLastRecord(fp):
		return outermost
	case t.hasGoFrames() && !f.Exact:
		if hasFP && fp == 0 {
			return outermost
		}
		if w.byFramePointer(f, caller) {
			return found
		}
	}
	agreesWithFP := func() bool {
		if w.recordsLieAnywhere() {
			return w.returnAddressAt(fp+uint64(w.arch.WordSize)) == caller.PC
		}
		sp, _ := caller.Regs.Get(w.arch.SP)
		return sp == fp+2*uint64(w.arch.WordSize)
	}
	epilogue := t.infer(m, route{from: pc, afterCall: !f.Exact}).row
	if w.returnsBy(epilogue, f, caller) && agreesWithFP() {
		return found
	}
	var prologue *row
	if t.source.FunctionStart != nil {
		if start, ok := t.source.FunctionStart(f.instruction() - m.Bias); ok {
			prologue = t.infer(m, route{from: start, to: pc}).row
		}
	}
	if w.returnsBy(prologue, f, caller) || w.returnsBy(epilogue, f, caller) {
		caller.Guessed = !agreesWithFP()
		return found
	}
	return lost
}

// findFramePointer supplies the frame pointer of a function whose table needs it, if it is unknown. That is so
// where the registers came from /proc, which shows a sleeping thread's stack pointer and little else.
func (w *walker) findFramePointer(f *Frame, m Module) {
	word := uint64(w.arch.WordSize)
	sp, hasSP := f.Regs.Get(w.arch.SP)
	if _, hasFP := f.Regs.Get(w.arch.FP); hasFP || !hasSP || m.Table.source.FunctionStart == nil {
		return
	}
	start, ok := m.Table.source.FunctionStart(f.instruction() - m.Bias)
	if !ok {
		return
	}
	if depth := m.Table.infer(m, route{from: start, to: f.PC - m.Bias}).depth; depth.known {
		f.Regs.Set(w.arch.FP, sp+uint64(depth.offset))
		return
	}
	// The frame has no fixed size, as with alloca. Its record is below a return address from a call that can lead here.
	for slot := sp; slot < sp+scanWords*word; slot += word {
		pc, ok := w.load(slot + word)
		if !ok {
			return
		}
		call := w.callBefore(pc &^ w.arch.SignatureBits)
		elsewhere := call.kind == callDirect && call.module.Table != m.Table
		if call.kind == callIndirect || elsewhere || call.kind == callDirect && call.target == start {
			f.Regs.Set(w.arch.FP, slot)
			return
		}
	}
}

// returnsBy applies a row that may be wrong, and accepts only a real return address.
func (w *walker) returnsBy(r *row, f, caller *Frame) bool {
	return r != nil && w.apply(r, f, caller) == found && w.callBefore(caller.PC).kind >= callIndirect
}

// trampoline returns the row of a signal trampoline that starts at pc, or nil.
// glibc begins its entry one byte early for the sake of unwinders; the i386 vDSO of recent kernels does not.
func (w *walker) trampoline(m Module, pc uint64) *row {
	if r := m.Table.row(pc); r != nil && r.signal {
		return r
	}
	frame := &w.arch.Signal
	if frame.Return == nil || m.Code == nil || !bytes.Equal(m.Code(pc, len(frame.Return)), frame.Return) {
		return nil
	}
	// This one has no table, as in musl. The kernel has left the registers on top of the stack.
	r := &row{cfa: rule{kind: ruleRegister, from: w.arch.SP}, signal: true}
	for i, reg := range frame.Regs {
		r.rules = append(r.rules, rule{kind: ruleAtOffset, reg: reg, offset: frame.RegsAt + int64(i*w.arch.WordSize)})
	}
	return r
}

// byFramePointer follows the record that the frame pointer leads to: the caller's frame pointer, and then the return
// address. The register may hold anything in code that keeps no such records, so the record has to look right.
func (w *walker) byFramePointer(f, caller *Frame) bool {
	word := uint64(w.arch.WordSize)
	fp, _ := f.Regs.Get(w.arch.FP)
	sp, _ := f.Regs.Get(w.arch.SP)
	saved, ok := w.load(fp)
	pc := w.returnAddressAt(fp + word)
	if !ok || fp%word != 0 || pc < lowestCode {
		return false
	}
	switch call := w.callBefore(pc); {
	case call.module.hasCodeAt(pc) && call.module.Table.source.Go:
		// Go switches stacks, and makes up return addresses for goexit and for panics.
	case fp < sp, call.kind == callNone && !call.module.hasBareCodeAt(pc):
		return false
	case call.kind < callIndirect && (saved <= fp || saved%word != 0):
		// Only the rest of the chain vouches for a return into JIT code, or into
		// a stub that no call leads to, as after V8 deoptimizes a function.
		return false
	}
	w.returnTo(caller, pc, fp+2*word)
	caller.Regs.Set(w.arch.FP, saved)
	w.placeByRecord(caller)
	return true
}

func (w *walker) returnAddressAt(addr uint64) uint64 {
	pc, _ := w.load(addr)
	return pc &^ w.arch.SignatureBits
}

// recordsLieAnywhere reports that a function saves its return address itself, and so may do that anywhere in its frame.
func (w *walker) recordsLieAnywhere() bool { return w.arch.Link != arch.NoReg }

// isLastRecord recognises the record of a function that was entered with neither a frame pointer nor a return address.
func (w *walker) isLastRecord(fp uint64) bool {
	if !w.recordsLieAnywhere() {
		return false
	}
	saved, ok := w.load(fp)
	return ok && saved == 0 && w.returnAddressAt(fp+uint64(w.arch.WordSize)) == 0
}

// placeByRecord corrects the stack pointer of a frame that was found by its callee's record, which need not end that
// frame. Its own frame pointer leads to its own record, and its table says how far that is from the stack pointer.
func (w *walker) placeByRecord(f *Frame) {
	fp, known := f.Regs.Get(w.arch.FP)
	if !known || !w.recordsLieAnywhere() {
		return
	}
	m, _ := w.space.Find(f.instruction())
	r := m.Table.row(f.instruction() - m.Bias)
	if r == nil || r.cfa.kind != ruleRegister || r.cfa.from != w.arch.SP {
		return
	}
	for _, saved := range r.rules {
		if saved.reg == w.arch.FP && saved.kind == ruleAtOffset {
			f.Regs.Set(w.arch.SP, fp-uint64(saved.offset+r.cfa.offset))
		}
	}
}

// undoRealignment corrects the stack pointer that byFramePointer gave the caller.
// To align a frame, as it does for main on i386, gcc rounds the stack pointer
// down and pushes a copy of the return address. The caller's stack pointer is
// then among the saved registers, and points just above the original.
func (w *walker) undoRealignment(f, caller *Frame) {
	word := uint64(w.arch.WordSize)
	fp, _ := f.Regs.Get(w.arch.FP)
	rounded, _ := caller.Regs.Get(w.arch.SP)
	// A function that needs every scratch register pushes one word before it rounds.
	limit := rounded + min(rounded&-rounded, maxAlignment) + word
	if outer, _ := caller.Regs.Get(w.arch.FP); outer > fp {
		// Beyond the next frame, the same return address is a recursive call's.
		limit = min(limit, outer)
	}
	for slot := fp - uint64(len(w.arch.CalleeSaved))*word; slot < fp; slot += word {
		if sp, _ := w.load(slot); sp > rounded && sp <= limit {
			if original, _ := w.load(sp - word); original == caller.PC {
				caller.Regs.Set(w.arch.SP, sp)
				return
			}
		}
	}
}

func (m Module) hasCodeAt(pc uint64) bool {
	return m.Table != nil && m.Code != nil && len(m.Code(pc-m.Bias, 1)) == 1
}

// hasBareCodeAt reports whether pc is in code that no table describes.
func (m Module) hasBareCodeAt(pc uint64) bool {
	return m.hasCodeAt(pc) && m.Table.row(pc-m.Bias) == nil
}

func (w *walker) returnTo(caller *Frame, pc, sp uint64) {
	*caller = Frame{PC: pc}
	caller.Regs.Set(w.arch.PC, pc)
	caller.Regs.Set(w.arch.SP, sp)
}

// byScanning searches the stack for a return address. Calls that have finished
// leave theirs behind, so the best candidate is a call to code that leads to
// this frame with just this much stack in use. Next best is the first call
// that could lead anywhere.
func (w *walker) byScanning(f, caller *Frame, m Module) bool {
	word := uint64(w.arch.WordSize)
	sp, ok := f.Regs.Get(w.arch.SP)
	var plausible uint64
	for slot, end := sp, sp+scanWords*word; ok && slot < end; slot += word {
		var pc uint64
		pc, ok = w.load(slot)
		pc &^= w.arch.SignatureBits
		call := w.callBefore(pc)
		open := call.kind == callIndirect
		if call.kind == callDirect {
			r := route{from: call.target, to: unreachable}
			if call.module.Table == m.Table {
				r.to = f.PC - m.Bias
			}
			callee := call.module.Table.infer(call.module, r)
			if w.returnsBy(callee.row, f, caller) && caller.PC == pc {
				caller.Guessed = true
				return true
			}
			open = callee.open
		}
		if open && plausible == 0 {
			plausible, end = slot, min(end, slot+scanPastPlausible*word)
		}
	}
	if plausible == 0 {
		return false
	}
	w.returnTo(caller, w.returnAddressAt(plausible), plausible+word)
	caller.Guessed = true
	// The caller's table may need its frame pointer, which this function has either kept or saved just below.
	const maxSaved, maxFrame = 6, 1 << 20
	fp, _ := f.Regs.Get(w.arch.FP)
	isNear := func() bool { return fp > plausible && fp-plausible < maxFrame }
	for slot := plausible - word; !isNear() && slot >= sp && plausible-slot <= maxSaved*word; slot -= word {
		fp, _ = w.load(slot)
	}
	if isNear() {
		caller.Regs.Set(w.arch.FP, fp)
		w.placeByRecord(caller)
	}
	return true
}

type callKind uint8

const (
	callOutside callKind = iota // in no known module
	callNone
	callIndirect
	callDirect
)

type call struct {
	kind   callKind
	module Module
	target uint64 // at link time
}

// callBefore decodes the instruction that ends at pc, if it can be a call.
func (w *walker) callBefore(pc uint64) call {
	if pc < lowestCode {
		return call{kind: callNone}
	}
	m, ok := w.space.Find(pc - 1)
	if !ok || m.Code == nil || m.Table == nil {
		return call{kind: callOutside}
	}
	pc -= m.Bias
	switch in, isCall := insn.For(w.arch).CallBefore(m.Code, pc); {
	case in.Target != 0:
		return call{callDirect, m, in.Target}
	case isCall, w.trampoline(m, pc) != nil:
		return call{kind: callIndirect, module: m}
	}
	return call{kind: callNone, module: m}
}
