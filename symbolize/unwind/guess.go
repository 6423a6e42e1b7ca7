package unwind

const scanWords = 1024

func (w *walker) withoutTable(f, caller *Frame, m Module) outcome {
	sp, ok := f.Regs.Get(w.arch.SP)
	if !ok {
		return lost
	}
	if f.Exact && w.returnThrough(sp, caller) {
		for _, reg := range w.arch.CalleeSaved {
			if value, ok := f.Regs.Get(reg); ok {
				caller.Regs.Set(reg, value)
			}
		}
		return found
	}
	if w.byFramePointer(f, caller) {
		return found
	}
	for i := range uint64(scanWords) {
		if w.returnThrough(sp+i*uint64(w.arch.WordSize), caller) {
			caller.Guessed = true
			return found
		}
	}
	return lost
}

func (w *walker) byFramePointer(f, caller *Frame) bool {
	word := uint64(w.arch.WordSize)
	fp, _ := f.Regs.Get(w.arch.FP)
	saved, ok := w.load(fp)
	pc, _ := w.load(fp + word)
	if !ok || pc == 0 || fp%word != 0 {
		return false
	}
	*caller = Frame{PC: pc}
	caller.Regs.Set(w.arch.PC, pc)
	caller.Regs.Set(w.arch.SP, fp+2*word)
	caller.Regs.Set(w.arch.FP, saved)
	return true
}

func (w *walker) returnThrough(slot uint64, caller *Frame) bool {
	pc, _ := w.load(slot)
	m, ok := w.space.Find(pc - 1)
	if !ok || m.Code == nil {
		return false
	}
	c := m.Code(pc-m.Bias-6, 6)
	if len(c) < 6 || c[1] != 0xe8 && c[0] != 0xff && c[3] != 0xff && c[4] != 0xff {
		return false
	}
	*caller = Frame{PC: pc}
	caller.Regs.Set(w.arch.PC, pc)
	caller.Regs.Set(w.arch.SP, slot+uint64(w.arch.WordSize))
	return true
}
