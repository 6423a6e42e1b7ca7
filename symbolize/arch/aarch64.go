package arch

import "debug/elf"

// The registers of arm64 that have a part to play. The DWARF number of each of x0 to x30 is its own.
const (
	X8  Reg = 8
	X16 Reg = 16
	X17 Reg = 17
	X29 Reg = 29
	X30 Reg = 30
	XSP Reg = 31
	XPC Reg = 32
)

// syndromeRecord is the head of the record that a signal frame has after the vector registers,
// once the thread has had a fault: its magic number, and its size of 16.
const syndromeRecord = 16<<32 | 0x45535201

// ARM64 is AArch64. Its thread pointer is tpidr_el0.
var ARM64 = register(&Arch{
	Name: "arm64", Machine: elf.EM_AARCH64, WordSize: 8, UserEnd: 1 << 48, Triplet: "aarch64-linux-gnu",
	RegNames: []string{
		"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16",
		"x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp", "pc",
	},
	PC: XPC, SP: XSP, FP: X29, Link: X30, Result: 0,
	Args:          numbered(0, 7),
	CalleeSaved:   numbered(19, X29),
	AlignsCalls:   true,
	SignatureBits: 0xffff << 48,
	TagBits:       0xff << 56,
	SyscallArgs:   numbered(0, 5),
	Syscalls: map[int]string{
		22: "epoll_pwait", 25: "fcntl", 29: "ioctl", 32: "flock", 56: "openat", 63: "read", 64: "write", 65: "readv",
		66: "writev", 72: "pselect6", 73: "ppoll", 82: "fsync", 93: "exit", 94: "exit_group", 95: "waitid",
		98: "futex", 101: "nanosleep", 115: "clock_nanosleep", 124: "sched_yield", 128: "restart_syscall", 129: "kill",
		130: "tkill", 131: "tgkill", 133: "rt_sigsuspend", 135: "rt_sigprocmask", 137: "rt_sigtimedwait",
		202: "accept", 203: "connect", 206: "sendto", 207: "recvfrom", 211: "sendmsg", 212: "recvmsg", 215: "munmap",
		220: "clone", 221: "execve", 222: "mmap", 226: "mprotect", 233: "madvise", 242: "accept4", 260: "wait4",
		426: "io_uring_enter", 435: "clone3", 441: "epoll_pwait2", 449: "futex_waitv",
	},
	Signal: SignalFrame{
		Return: []byte{0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4}, // mov x8, #SYS_rt_sigreturn; svc #0
		Regs:   numbered(0, XPC),
		RegsAt: 312, TrapAt: 1120, AddressAt: 304, PageFault: syndromeRecord,
		Faults: []uint64{syndromeRecord},
	},
	Breakpoint: []byte{0, 0, 0x20, 0xd4}, // brk #0
})

func numbered(first, last Reg) (regs []Reg) {
	for reg := first; reg <= last; reg++ {
		regs = append(regs, reg)
	}
	return regs
}
