package evidence

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// timing is how a system call is told when to give up.
type timing uint8

const (
	untimed timing = iota
	sleeps
	// byPointer is a time-out that may be NULL, and byMillis one that may be negative.
	byPointer
	byMillis
)

// awaited is what a system call waits for, as its first arguments give it.
type awaited uint8

const (
	somethingElse awaited = iota
	dataInFile
	roomInFile
	pollList
	selectSets
	aSignal
)

type syscall struct {
	name string
	// amd64 and i386 are its numbers, or -1.
	amd64, i386 int
	awaits      awaited
	timing      timing
	// timeout is the number of the argument that holds it.
	timeout int
}

// syscalls are those that a thread can be found blocked in.
var syscalls = []syscall{
	{"futex", 202, 240, somethingElse, byPointer, 3},
	{"futex", -1, 422, somethingElse, byPointer, 3},
	{"futex_waitv", 449, 449, somethingElse, byPointer, 3},
	{"nanosleep", 35, 162, somethingElse, sleeps, 0},
	{"clock_nanosleep", 230, 267, somethingElse, sleeps, 0},
	{"clock_nanosleep", -1, 407, somethingElse, sleeps, 0},
	{"sched_yield", 24, 158, somethingElse, sleeps, 0},
	{"restart_syscall", 219, 0, somethingElse, sleeps, 0},
	{"poll", 7, 168, pollList, byMillis, 2},
	{"ppoll", 271, 309, pollList, byPointer, 2},
	{"ppoll", -1, 414, pollList, byPointer, 2},
	{"select", 23, 142, selectSets, byPointer, 4},
	{"pselect6", 270, 308, selectSets, byPointer, 4},
	{"pselect6", -1, 413, selectSets, byPointer, 4},
	{"epoll_wait", 232, 256, dataInFile, byMillis, 3},
	{"epoll_pwait", 281, 319, dataInFile, byMillis, 3},
	{"epoll_pwait2", 441, 441, dataInFile, byPointer, 3},
	{"rt_sigtimedwait", 128, 177, aSignal, byPointer, 2},
	plain("rt_sigsuspend", 130, 179, aSignal), plain("pause", 34, 29, aSignal),
	plain("read", 0, 3, dataInFile), plain("readv", 19, 145, dataInFile),
	plain("recvfrom", 45, 371, dataInFile), plain("recvmsg", 47, 372, dataInFile),
	plain("accept", 43, -1, dataInFile), plain("accept4", 288, 364, dataInFile),
	plain("write", 1, 4, roomInFile), plain("writev", 20, 146, roomInFile),
	plain("sendto", 44, 369, roomInFile), plain("sendmsg", 46, 370, roomInFile),
	other("connect", 42, 362), other("socketcall", -1, 102),
	other("wait4", 61, 114), other("waitid", 247, 284), other("waitpid", -1, 7),
	other("open", 2, 5), other("openat", 257, 295), other("flock", 73, 143), other("fcntl", 72, 221),
	other("ioctl", 16, 54), other("fsync", 74, 118), other("io_uring_enter", 426, 426),
	other("kill", 62, 37), other("tkill", 200, 238), other("tgkill", 234, 270),
	other("exit", 60, 1), other("exit_group", 231, 252), other("rt_sigprocmask", 14, 175),
	other("clone", 56, 120), other("clone3", 435, 435), other("vfork", 58, 190), other("execve", 59, 11),
	other("mmap", 9, 192), other("munmap", 11, 91), other("mprotect", 10, 125), other("madvise", 28, 219),
}

// plain is a system call without a time-out.
func plain(name string, amd64, i386 int, awaits awaited) syscall {
	return syscall{name: name, amd64: amd64, i386: i386, awaits: awaits}
}

func other(name string, amd64, i386 int) syscall { return plain(name, amd64, i386, somethingElse) }

var syscallArguments = map[*arch.Arch][]arch.Reg{
	arch.AMD64: {arch.RDI, arch.RSI, arch.RDX, arch.R10, arch.R8},
	arch.I386:  {arch.EBX, arch.ECX, arch.EDX, arch.ESI, arch.EDI},
}

func (c *collector) syscallArgument(t *Thread, i int) uint64 {
	value, _ := t.Regs.Get(syscallArguments[c.Space.Arch][i])
	return value
}

// syscallOf returns the system call that a thread is in, or a zero one.
func (c *collector) syscallOf(t *Thread) syscall {
	if t.Syscall < 0 {
		return syscall{}
	}
	for _, call := range syscalls {
		number := call.amd64
		if c.Space.Arch == arch.I386 {
			number = call.i386
		}
		switch {
		case number != t.Syscall:
		case call.name == "restart_syscall":
			return c.restarted(t)
		default:
			return call
		}
	}
	return syscall{name: "system call " + strconv.Itoa(t.Syscall)}
}

// restarted returns the call that restart_syscall stands for. After any stop, an earlier snapshot for one, the kernel
// goes on with poll, a sleep or a timed futex wait under that number. The arguments are still those of the first call.
func (c *collector) restarted(t *Thread) syscall {
	name := "clock_nanosleep"
	op, timeout := c.syscallArgument(t, 1)&^futexFlags, c.syscallArgument(t, 3)
	if (op == futexWait || op == futexBitset) && timeout != 0 {
		name = "futex"
	}
	for i := range t.Frames[:min(len(t.Frames), 4)] {
		pc := inside(&t.Frames[i])
		if i > 0 && c.own(pc) {
			break
		}
		if function := c.enclosing(pc); strings.Contains(function, "poll") {
			name = "poll"
		} else if strings.Contains(function, "sleep") {
			name = "clock_nanosleep"
		}
	}
	return syscalls[slices.IndexFunc(syscalls, func(call syscall) bool { return call.name == name })]
}
