package tracee

// The code that finishes a transfer goes in the padding at the end of the vDSO, and what it restores on the stack.
// A system call leaves every register but one as it was, so there is none to return by. Each place that makes
// the call therefore gets an adder of its own, which ends in a branch back to it.

import (
	"encoding/binary"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// adder makes the call for the rest of a transfer, and returns to the program with the sum.
type adder [9]uint32

var blankAdder = adder{
	0xd4000001, // svc 0
	0xf94003e1, // ldr x1, [sp], the count so far
	0x8aa0fc00, // bic x0, x0, x0, asr 63, which makes an error 0
	0x8b010000, // add x0, x0, x1
	0xa9408be1, // ldp x1, x2, [sp, 8]
	0xa941a3e3, // ldp x3, x8, [sp, 24]
	0x9100011f, // mov sp, x8
	0xd2800008, // mov x8, the number of the call
	0x14000000, // b back
}

const (
	adderSize = uint64(4 * len(adder{}))
	// common is how many words all adders have in common.
	common    = 7
	maxAdders = 16
)

// newAdder returns the adder at addr for a call, unless that is too far away for a branch.
func newAdder(addr uint64, r *Regs) (adder, bool) {
	const reach = 1 << 25
	a, words := blankAdder, int64(r.Pc-(addr+adderSize-4))/4
	a[common] |= uint32(r.syscall) << 5
	a[common+1] |= uint32(words) & (2*reach - 1)
	return a, -reach <= words && words < reach
}

func (t *Thread) adderAt(addr uint64) (a adder, isAdder, ok bool) {
	var code [adderSize]byte
	_, err := t.Process.Memory().ReadAt(code[:], int64(addr))
	_, _ = binary.Decode(code[:], binary.LittleEndian, &a) // The sizes agree.
	return a, slices.Equal(a[:common], blankAdder[:common]), err == nil
}

// adderFrame returns what follows the count so far on the stack: four registers that the
// adder restores, and three more by which a later tracer takes the call back.
func (r *Regs) adderFrame() []*uint64 {
	return []*uint64{&r.Regs[1], &r.Regs[2], &r.Regs[3], &r.Sp, &r.Pc, &r.first, &r.Regs[arch.X8]}
}

// wrapperEnds are what follows the system call in a wrapper of libc's or Go's: a return, or a test for an error.
var wrapperEnds = [][]byte{{0xc0, 0x03, 0x5f, 0xd6}, {0x1f, 0x04, 0x40, 0xb1}, {0x1f, 0xfc, 0x3f, 0xb1}}

// placeAdder returns the address of the adder for a call, or 0 if there is no room for one within reach.
func (t *Thread) placeAdder(r *Regs) uint64 {
	addr := t.vdsoEnd()
	for range maxAdders {
		addr -= adderSize
		want, near := newAdder(addr, r)
		there, isAdder, ok := t.adderAt(addr)
		switch {
		case !near || !ok || r.Regs[arch.X8] != uint64(r.syscall):
			return 0
		case there == want:
			return addr
		case there == adder{}:
			code, _ := binary.Append(nil, binary.LittleEndian, want)
			if _, err := t.Process.Memory().WriteAt(code, int64(addr)); err != nil {
				return 0
			}
			return addr
		case !isAdder:
			return 0
		}
	}
	return 0
}

// inAdder reports whether the thread is in the system call of an adder. If the kernel
// has moved it back to make that call again, the registers are made to show it as interrupted.
func (t *Thread) inAdder(r *Regs) bool {
	if _, restarting, _ := t.adderAt(r.Pc); restarting && r.syscall >= 0 {
		r.Pc, r.shownOnly = r.Pc+syscallSize, false
		r.setResult(eRestartNoHand)
	}
	_, isAdder, _ := t.adderAt(r.Pc - syscallSize)
	return isAdder && r.mayFinish()
}
