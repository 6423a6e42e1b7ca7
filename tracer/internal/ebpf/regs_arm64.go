package ebpf

import (
	"github.com/ortrace/ortrace/bpf"
	"github.com/ortrace/ortrace/symbolize/arch"
)

// The words of pt_regs start with the registers, in DWARF's order, which is also perf's.
const (
	sp          = arch.XSP
	syscallWord = 35
)

// perfRegisters selects the general registers in perf's numbering, and perfWords gives the word of each.
const perfRegisters = 1<<33 - 1

var perfWords = arm64Words

var arm64Words = func() (words []uint8) {
	for reg := range arch.ARM64.RegNames {
		words = append(words, uint8(reg))
	}
	return words
}()

func registerWords(*arch.Arch) []uint8 { return arm64Words }

// registers are the words of pt_regs.
type registers [bpf.RawSourceZERO]uint64

func (r *registers) dwarf(bool) (regs arch.Regs) {
	for reg, word := range arm64Words {
		regs.Set(arch.Reg(reg), r[word])
	}
	return regs
}

// syscall returns the number of the system call that the thread is in, or -1.
func (r *registers) syscall() int { return max(int(int32(r[syscallWord])), -1) }
