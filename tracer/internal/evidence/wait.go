package evidence

import (
	"strconv"
	"strings"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/trace"
)

// timing is how a system call is told when to give up.
type timing uint8

const (
	untimed timing = iota
	sleeps
	// byPointer is a time-out that may be NULL, and byMillis one that may be negative.
	byPointer
	byMillis
	// resumed is restart_syscall, which the kernel uses for waits with a time-out only.
	resumed
)

type syscall struct {
	name   string
	timing timing
	// timeout is the number of the argument that holds it.
	timeout int
	// amd64 and i386 are its numbers, or -1.
	amd64, i386 int
}

// syscalls are those that a thread can be found blocked in.
var syscalls = []syscall{
	{"futex", byPointer, 3, 202, 240}, {"futex", byPointer, 3, -1, 422}, {"futex_waitv", byPointer, 3, 449, 449},
	{"nanosleep", sleeps, 0, 35, 162}, {"clock_nanosleep", sleeps, 0, 230, 267}, {"clock_nanosleep", sleeps, 0, -1, 407},
	{"sched_yield", sleeps, 0, 24, 158}, {"restart_syscall", resumed, 0, 219, 0},
	{"poll", byMillis, 2, 7, 168}, {"ppoll", byPointer, 2, 271, 309}, {"ppoll", byPointer, 2, -1, 414},
	{"select", byPointer, 4, 23, 142}, {"pselect6", byPointer, 4, 270, 308}, {"pselect6", byPointer, 4, -1, 413},
	{"epoll_wait", byMillis, 3, 232, 256}, {"epoll_pwait", byMillis, 3, 281, 319}, {"epoll_pwait2", byPointer, 3, 441, 441},
	{"rt_sigtimedwait", byPointer, 2, 128, 177}, {"rt_sigsuspend", untimed, 0, 130, 179}, {"pause", untimed, 0, 34, 29},
	{"read", untimed, 0, 0, 3}, {"readv", untimed, 0, 19, 145}, {"write", untimed, 0, 1, 4}, {"writev", untimed, 0, 20, 146},
	{"accept", untimed, 0, 43, -1}, {"accept4", untimed, 0, 288, 364}, {"connect", untimed, 0, 42, 362}, {"socketcall", untimed, 0, -1, 102},
	{"recvfrom", untimed, 0, 45, 371}, {"recvmsg", untimed, 0, 47, 372}, {"sendto", untimed, 0, 44, 369}, {"sendmsg", untimed, 0, 46, 370},
	{"wait4", untimed, 0, 61, 114}, {"waitid", untimed, 0, 247, 284}, {"waitpid", untimed, 0, -1, 7},
	{"open", untimed, 0, 2, 5}, {"openat", untimed, 0, 257, 295}, {"flock", untimed, 0, 73, 143}, {"fcntl", untimed, 0, 72, 221},
	{"ioctl", untimed, 0, 16, 54}, {"fsync", untimed, 0, 74, 118}, {"io_uring_enter", untimed, 0, 426, 426},
	{"kill", untimed, 0, 62, 37}, {"tkill", untimed, 0, 200, 238}, {"tgkill", untimed, 0, 234, 270},
	{"exit", untimed, 0, 60, 1}, {"exit_group", untimed, 0, 231, 252}, {"rt_sigprocmask", untimed, 0, 14, 175},
	{"clone", untimed, 0, 56, 120}, {"clone3", untimed, 0, 435, 435}, {"vfork", untimed, 0, 58, 190}, {"execve", untimed, 0, 59, 11},
	{"mmap", untimed, 0, 9, 192}, {"munmap", untimed, 0, 11, 91}, {"mprotect", untimed, 0, 10, 125}, {"madvise", untimed, 0, 28, 219},
}

var syscallArguments = map[*arch.Arch][]arch.Reg{
	arch.AMD64: {arch.RDI, arch.RSI, arch.RDX, arch.R10, arch.R8},
	arch.I386:  {arch.EBX, arch.ECX, arch.EDX, arch.ESI, arch.EDI},
}

// waitKinds tells a futex wait by part of the name of a function that it is under.
var waitKinds = []struct {
	part string
	kind trace.WaitKind
}{
	{"_join", trace.WaitJoin}, {"join_np", trace.WaitJoin}, {"clockjoin", trace.WaitJoin},
	{"mutex_lock", trace.WaitMutex}, {"mutex_timedlock", trace.WaitMutex}, {"mutex_clocklock", trace.WaitMutex},
	{"mutex_cond_lock", trace.WaitMutex}, {"mtx_lock", trace.WaitMutex},
	{"pthread_rwlock_", trace.WaitRWLock}, {"pthread_cond_", trace.WaitCondition}, {"cnd_", trace.WaitCondition},
	{"condition_variable", trace.WaitCondition}, {"sem_", trace.WaitSemaphore}, {"pthread_barrier_", trace.WaitBarrier},
	{"pthread_once", trace.WaitOnce}, {"call_once", trace.WaitOnce}, {"__cxa_guard_acquire", trace.WaitOnce},
}

// The futex operations that matter.
const (
	futexCommand = 0x7f
	futexPrivate = 0x80
	futexWait    = 0
	futexLockPI  = 6
	futexBitset  = 9
	futexLockPI2 = 13
)

// waits fills in what each thread waits for. Only where it may be stuck is the program's code read for that.
func (c *collector) waits(stuck bool) {
	known := map[int]syscall{}
	for _, call := range syscalls {
		if c.Space.Arch == arch.I386 {
			known[call.i386] = call
		} else {
			known[call.amd64] = call
		}
	}
	kinds := map[*trace.Stack]trace.WaitKind{}
	for _, t := range c.Threads {
		if t.Syscall < 0 {
			continue
		}
		call, ok := known[t.Syscall]
		if !ok {
			call.name = "system call " + strconv.Itoa(t.Syscall)
		}
		argument := func(i int) uint64 {
			value, _ := t.Regs.Get(syscallArguments[c.Space.Arch][i])
			return value
		}
		w := &t.Event.Wait
		*w = trace.Wait{Kind: trace.WaitSyscall, Syscall: call.name}
		switch call.timing {
		case sleeps, resumed:
			w.Kind, w.Timed = trace.WaitSleep, true
		case byPointer:
			w.Timed = argument(call.timeout) != 0
		case byMillis:
			w.Timed = int32(argument(call.timeout)) >= 0
		}
		op := argument(1)
		if command := op & futexCommand; call.name != "futex" ||
			command != futexWait && command != futexBitset && command != futexLockPI && command != futexLockPI2 {
			continue
		}
		kind, ok := kinds[t.Event.Stack]
		if !ok {
			kind = c.futexKind(t, stuck)
			kinds[t.Event.Stack] = kind
		}
		w.Kind, w.On = kind, c.Space.ThreadPointer(argument(0), t.TP)
		// A thread that is woken from a condition variable takes its mutex again.
		// In today's glibc mutexes wait with the plain operation for the value 2, and its condition variables never do.
		if kind == trace.WaitCondition && op&futexCommand == futexWait && uint32(argument(2)) == 2 && c.glibc(t) {
			w.Kind = trace.WaitMutex
		}
		c.findOwner(w, op&futexPrivate != 0, op&futexCommand == futexWait && c.glibc(t) && c.enclosing(t.Frames[0].PC) != "syscall")
	}
}

func (c *collector) glibc(t *Thread) bool {
	for _, frame := range t.Frames[:min(len(t.Frames), 2)] {
		if im := c.Space.Loaded(frame.PC); im != nil && im.Binary != nil && im.Binary.Soname() == "libc.so.6" {
			return true
		}
	}
	return false
}

// futexKind names a wait after the innermost function that tells. A stripped libc has no name
// for some of its own, and then the call that the program made has.
func (c *collector) futexKind(t *Thread, readCode bool) trace.WaitKind {
	match := func(name string) trace.WaitKind {
		for _, k := range waitKinds {
			if strings.Contains(name, k.part) {
				return k.kind
			}
		}
		return trace.WaitFutex
	}
	for i := range t.Frames[:min(len(t.Frames), 6)] {
		frame := &t.Frames[i]
		if im := c.Space.Loaded(inside(frame)); im != nil && !im.Module.System && !im.Probes.Libc {
			if !readCode || frame.Exact {
				break
			}
			if call, ok := c.reader.CallBefore(frame.PC, &frame.Regs); ok && !c.own(uint64(call.Target.Offset)) {
				return match(call.Symbol)
			}
			break
		}
		if kind := match(c.enclosing(inside(frame))); kind != trace.WaitFutex {
			return kind
		}
	}
	return trace.WaitFutex
}

// findOwner finds the thread that is being joined or holds the lock. The owner of a futex that is not private may be another process.
// glibc reports a wait that is glibc's own.
func (c *collector) findOwner(w *trace.Wait, private, glibc bool) {
	if c.Live == nil {
		return
	}
	if handle, ok := c.Live.ThreadAt(w.On.Addr); ok && (w.Kind == trace.WaitJoin || w.Kind == trace.WaitFutex && c.Handles[handle] != 0) {
		if w.Kind, w.Owner = trace.WaitJoin, c.Handles[handle]; w.Owner == 0 {
			tid, _ := c.word(w.On.Addr)
			w.Owner = c.outer(int(int32(tid)))
		}
		return
	}
	if c.Live.LoaderLock(w.On.Addr) {
		w.Kind = trace.WaitLoaderLock
	}
	switch {
	case !private:
	case w.Kind == trace.WaitMutex || w.Kind == trace.WaitLoaderLock:
		if tid, ok := c.Live.MutexOwner(w.On.Addr); ok {
			w.Owner = c.outer(tid)
		}
	case w.Kind == trace.WaitFutex:
		// The lock of a glibc stream is a futex, a depth and the pthread_t of its owner.
		state := c.words(w.On.Addr, 8+c.wordSize())
		if n := len(state); n > 1 && uint32(state[0]) == 2 && c.Handles[state[n-1]] != 0 && glibc {
			w.Kind, w.Owner = trace.WaitMutex, c.Handles[state[n-1]]
		}
	case w.Kind == trace.WaitRWLock && c.Space.Arch == arch.AMD64:
		// Since glibc 2.25 a read-write lock has its two futexes at 8 and 12, and its writer at 24.
		const maxTID = 1 << 22
		if writer, ok := c.word(w.On.Addr&^7 + 16); ok && uint32(writer) < maxTID {
			w.Owner = c.outer(int(uint32(writer)))
		}
	}
}

// outer turns a thread id that the process has stored into one of ortrace's pid namespace.
func (c *collector) outer(tid int) int {
	if outer, ok := c.OuterTID[tid]; ok {
		return outer
	}
	return tid
}
