package tracee

// The code that finishes a transfer goes in the padding at the end of the vDSO, and what it restores on the stack.

import (
	"bytes"
)

// adder makes the call for the rest of a transfer, and returns to the program with the sum.
var adder = []byte{
	0x0f, 0x05, // syscall
	0x48, 0x85, 0xc0, // test rax, rax
	0x79, 0x02, // jns over the next
	0x31, 0xc0, // xor eax, eax
	0x59,             // pop rcx
	0x48, 0x01, 0xc8, // add rax, rcx
	0x5f, 0x5e, 0x5a, 0x41, 0x5a, // pop rdi, rsi, rdx and r10
	0x9d,             // popf
	0x59,             // pop rcx, in which any system call leaves its return address
	0x5c,             // pop rsp
	0x3e, 0xff, 0xe1, // notrack jmp rcx
}

// adderFrame returns the registers that the adder pops, after the count so far.
func (r *Regs) adderFrame() []*uint64 {
	return []*uint64{&r.Rdi, &r.Rsi, &r.Rdx, &r.R10, &r.Eflags, &r.Rip, &r.Rsp}
}

// wrapperEnds are what follows the system call in the wrappers of glibc, musl and Go: a return, or a test for an error.
var wrapperEnds = [][]byte{{0xc3}, {0x48, 0x3d, 0x00, 0xf0, 0xff, 0xff}, {0x48, 0x3d, 0x01, 0xf0, 0xff, 0xff}}

// placeAdder returns the address of the adder, or 0 if there is no room for it.
func (t *Thread) placeAdder(r *Regs) uint64 {
	if r.compat() {
		return 0
	}
	addr, there, memory := t.vdsoEnd()-uint64(len(adder)), make([]byte, len(adder)), t.Process.Memory()
	if _, err := memory.ReadAt(there, int64(addr)); err != nil {
		return 0
	}
	if bytes.Equal(there, make([]byte, len(adder))) {
		n, _ := memory.WriteAt(adder, int64(addr))
		there = adder[:n]
	}
	if !bytes.Equal(there, adder) {
		return 0
	}
	return addr
}

// inAdder reports whether the thread is in the system call of the adder.
func (t *Thread) inAdder(r *Regs) bool {
	const pageSize = 4096
	if r.Syscall() < 0 || (r.Rip-syscallSize+uint64(len(adder)))%pageSize != 0 {
		return false
	}
	code := make([]byte, len(adder))
	return t.Load(code, r.Rip-syscallSize) && bytes.Equal(code, adder)
}
