package ebpf

import (
	"github.com/ortrace/ortrace/bpf"
	"github.com/ortrace/ortrace/symbolize/arch"
)

// The words of the x86-64 kernel's pt_regs, which also holds the registers of 32-bit programs.
const (
	r15 = iota
	r14
	r13
	r12
	bp
	bx
	r11
	r10
	r9
	r8
	ax
	cx
	dx
	si
	di
	origAX
	ip
	_
	_
	sp
)

// The word of each register, by DWARF number.
var (
	amd64Words = []uint8{ax, dx, cx, bx, si, di, bp, sp, r8, r9, r10, r11, r12, r13, r14, r15, ip}
	i386Words  = []uint8{ax, cx, dx, bx, sp, bp, si, di, ip}
)

// perfRegisters selects the general registers in perf's numbering, and perfWords gives the word of each.
const perfRegisters = 0x1ff | 0xff<<16

var perfWords = []uint8{ax, bx, cx, dx, si, di, bp, sp, ip, r8, r9, r10, r11, r12, r13, r14, r15}

func registerWords(a *arch.Arch) []uint8 {
	if a.WordSize == 4 {
		return i386Words
	}
	return amd64Words
}

// registers are the words of pt_regs.
type registers [bpf.RawSourceZERO]uint64

func (r *registers) dwarf(compat bool) (regs arch.Regs) {
	words, mask := amd64Words, ^uint64(0)
	if compat {
		words, mask = i386Words, 1<<32-1
	}
	for reg, word := range words {
		regs.Set(arch.Reg(reg), r[word]&mask)
	}
	return regs
}

// syscall returns the number of the system call that the thread is in, or -1.
func (r *registers) syscall() int { return max(int(int32(r[origAX])), -1) }
