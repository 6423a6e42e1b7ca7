package evidence

import (
	"slices"
	"strconv"
	"strings"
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
	name   string
	awaits awaited
	timing timing
	// timeout is the number of the argument that holds it.
	timeout int
}

// syscalls are those that wait for something known, or with a time-out.
var syscalls = []syscall{
	{"futex", somethingElse, byPointer, 3}, {"futex_waitv", somethingElse, byPointer, 3},
	{"nanosleep", somethingElse, sleeps, 0}, {"clock_nanosleep", somethingElse, sleeps, 0},
	{"sched_yield", somethingElse, sleeps, 0},
	{"poll", pollList, byMillis, 2}, {"ppoll", pollList, byPointer, 2},
	{"select", selectSets, byPointer, 4}, {"pselect6", selectSets, byPointer, 4},
	{"epoll_wait", dataInFile, byMillis, 3}, {"epoll_pwait", dataInFile, byMillis, 3},
	{"epoll_pwait2", dataInFile, byPointer, 3},
	{"rt_sigtimedwait", aSignal, byPointer, 2}, plain("rt_sigsuspend", aSignal), plain("pause", aSignal),
	plain("read", dataInFile), plain("readv", dataInFile), plain("recvfrom", dataInFile), plain("recvmsg", dataInFile),
	plain("accept", dataInFile), plain("accept4", dataInFile),
	plain("write", roomInFile), plain("writev", roomInFile), plain("sendto", roomInFile), plain("sendmsg", roomInFile),
}

// plain is a system call without a time-out.
func plain(name string, awaits awaited) syscall { return syscall{name: name, awaits: awaits} }

func syscallNamed(name string) syscall {
	if i := slices.IndexFunc(syscalls, func(call syscall) bool { return call.name == name }); i >= 0 {
		return syscalls[i]
	}
	return plain(name, somethingElse)
}

func (c *collector) syscallArgument(t *Thread, i int) uint64 {
	value, _ := t.Regs.Get(c.Space.Arch.SyscallArgs[i])
	return value
}

// syscallOf returns the system call that a thread is in, or a zero one.
func (c *collector) syscallOf(t *Thread) syscall {
	if t.Syscall < 0 {
		return syscall{}
	}
	switch name := c.Space.Arch.Syscalls[t.Syscall]; name {
	case "":
		return syscall{name: "system call " + strconv.Itoa(t.Syscall)}
	case "restart_syscall":
		return c.restarted(t)
	default:
		return syscallNamed(name)
	}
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
	return syscallNamed(name)
}
