package arch

import "debug/elf"

// The registers of x86-64, in the order of their DWARF numbers.
const (
	RAX Reg = iota
	RDX
	RCX
	RBX
	RSI
	RDI
	RBP
	RSP
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15
	RIP
)

// The registers of i386.
const (
	EAX Reg = iota
	ECX
	EDX
	EBX
	ESP
	EBP
	ESI
	EDI
	EIP
)

// AMD64 is x86-64. Its thread pointer is the base of fs.
var AMD64 = register(&Arch{
	Name: "amd64", Machine: elf.EM_X86_64, WordSize: 8, UserEnd: 1 << 47,
	RegNames: []string{
		"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
		"r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rip",
	},
	PC: RIP, SP: RSP, FP: RBP, Link: NoReg, Result: RAX,
	Args:        []Reg{RDI, RSI, RDX, RCX, R8, R9},
	CalleeSaved: []Reg{RBX, RBP, R12, R13, R14, R15},
	AlignsCalls: true, GoKeepsFP: true, TLSBelow: true, MangleRotation: 17, Triplet: "x86_64-linux-gnu",
	SyscallArgs: []Reg{RDI, RSI, RDX, R10, R8, R9},
	Syscalls: map[int]string{
		0: "read", 1: "write", 2: "open", 7: "poll", 9: "mmap", 10: "mprotect", 11: "munmap", 14: "rt_sigprocmask",
		16: "ioctl", 19: "readv", 20: "writev", 23: "select", 24: "sched_yield", 28: "madvise", 34: "pause",
		35: "nanosleep", 42: "connect", 43: "accept", 44: "sendto", 45: "recvfrom", 46: "sendmsg", 47: "recvmsg",
		56: "clone", 58: "vfork", 59: "execve", 60: "exit", 61: "wait4", 62: "kill", 72: "fcntl", 73: "flock",
		74: "fsync", 128: "rt_sigtimedwait", 130: "rt_sigsuspend", 200: "tkill", 202: "futex", 219: "restart_syscall",
		230: "clock_nanosleep", 231: "exit_group", 232: "epoll_wait", 234: "tgkill", 247: "waitid", 257: "openat",
		270: "pselect6", 271: "ppoll", 281: "epoll_pwait", 288: "accept4", 426: "io_uring_enter", 435: "clone3",
		441: "epoll_pwait2", 449: "futex_waitv",
	},
	Signal: SignalFrame{
		Return: []byte{0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}, // mov $SYS_rt_sigreturn, %rax; syscall
		Regs:   []Reg{R8, R9, R10, R11, R12, R13, R14, R15, RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP, RIP},
		RegsAt: 40, TrapAt: 200, AddressAt: 216, PageFault: 14,
		Faults: []uint64{6, 13, 14}, // invalid opcode, general protection, page fault
	},
	Breakpoint: []byte{0xcc},
})

// I386 is 32-bit x86. Its thread pointer is the base of gs.
var I386 = register(&Arch{
	Name: "i386", Machine: elf.EM_386, WordSize: 4, UserEnd: 1 << 32,
	RegNames: []string{"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip"},
	PC:       EIP, SP: ESP, FP: EBP, Link: NoReg, Result: EAX,
	PrivateArgs: []Reg{EAX, EDX, ECX},
	CalleeSaved: []Reg{EBX, EBP, ESI, EDI},
	TLSBelow:    true, MangleRotation: 9, Triplet: "i386-linux-gnu",
	SyscallArgs: []Reg{EBX, ECX, EDX, ESI, EDI, EBP},
	Syscalls: map[int]string{
		0: "restart_syscall", 1: "exit", 3: "read", 4: "write", 5: "open", 7: "waitpid", 11: "execve", 29: "pause",
		37: "kill", 54: "ioctl", 91: "munmap", 102: "socketcall", 114: "wait4", 118: "fsync", 120: "clone",
		125: "mprotect", 142: "select", 143: "flock", 145: "readv", 146: "writev", 158: "sched_yield",
		162: "nanosleep", 168: "poll", 175: "rt_sigprocmask", 177: "rt_sigtimedwait", 179: "rt_sigsuspend",
		190: "vfork", 192: "mmap", 219: "madvise", 221: "fcntl", 238: "tkill", 240: "futex", 252: "exit_group",
		256: "epoll_wait", 267: "clock_nanosleep", 270: "tgkill", 284: "waitid", 295: "openat", 308: "pselect6",
		309: "ppoll", 319: "epoll_pwait", 362: "connect", 364: "accept4", 369: "sendto", 370: "sendmsg",
		371: "recvfrom", 372: "recvmsg", 407: "clock_nanosleep", 413: "pselect6", 414: "ppoll", 422: "futex",
		426: "io_uring_enter", 435: "clone3", 441: "epoll_pwait2", 449: "futex_waitv",
	},
	Breakpoint: []byte{0xcc},
})
