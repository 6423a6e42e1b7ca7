package evidence

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/trace"
)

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
	futexFlags   = 0x180
	futexWait    = 0
	futexLockPI  = 6
	futexBitset  = 9
	futexLockPI2 = 13
)

var futexWaits = []uint64{futexWait, futexBitset, futexLockPI, futexLockPI2}

// waits fills in what each thread waits for. Only where it may be stuck is the program's code read for that.
func (c *collector) waits(stuck bool) {
	kinds := map[*trace.Stack]trace.WaitKind{}
	for _, t := range c.Threads {
		if t.Syscall < 0 {
			continue
		}
		call, w := c.syscallOf(t), &t.Event.Wait
		*w = trace.Wait{Kind: trace.WaitSyscall, Syscall: call.name, Timed: c.timed(t, call)}
		if c.asleep(t, call) {
			w.Kind = trace.WaitSleep
		}
		op := c.syscallArgument(t, 1)
		if call.name != "futex" || !slices.Contains(futexWaits, op&futexCommand) {
			continue
		}
		if _, ok := kinds[t.Event.Stack]; !ok {
			kinds[t.Event.Stack] = c.futexKind(t, stuck)
		}
		w.Kind, w.On = kinds[t.Event.Stack], c.Space.ThreadPointer(c.syscallArgument(t, 0), t.TP)
		// A thread that is woken from a condition variable takes its mutex again.
		// In today's glibc mutexes wait with the plain operation for the value 2, and its condition variables never do.
		lowLevel := op&futexCommand == futexWait && c.glibc(t)
		if w.Kind == trace.WaitCondition && lowLevel && uint32(c.syscallArgument(t, 2)) == 2 {
			w.Kind = trace.WaitMutex
		}
		c.findOwner(w, op&futexPrivate != 0, lowLevel && c.enclosing(t.Frames[0].PC) != "syscall")
	}
}

// WaitOf returns what a sleeping thread waits for, as far as its registers and its stack tell.
func WaitOf(space *addrspace.Space, raw *backend.Thread, frames []unwind.Frame) trace.Wait {
	t := &Thread{Thread: raw, Frames: frames, Event: &trace.ThreadCapture{}}
	c := &collector{Scene: &Scene{Space: space, Threads: []*Thread{t}}, program: &program{space: space}}
	c.waits(false)
	return t.Event.Wait
}

// timed reports a system call that ends by itself.
func (c *collector) timed(t *Thread, call syscall) bool {
	switch call.timing {
	case byPointer:
		return c.syscallArgument(t, call.timeout) != 0
	case byMillis:
		return int32(c.syscallArgument(t, call.timeout)) >= 0
	}
	return call.timing == sleeps
}

// asleep reports a sleep, which poll and select also are when they have a time-out and no descriptors.
func (c *collector) asleep(t *Thread, call syscall) bool {
	onFiles := call.awaits == pollList && c.syscallArgument(t, 1) != 0 || call.awaits == selectSets && c.syscallArgument(t, 0) != 0
	polls := call.awaits == pollList || call.awaits == selectSets
	return call.timing == sleeps || polls && !onFiles && c.timed(t, call)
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

// findOwner finds the thread that is being joined or holds the lock. The owner of a futex that is not private may be
// another process. glibc reports a wait that is glibc's own.
func (c *collector) findOwner(w *trace.Wait, private, glibc bool) {
	if c.Live == nil {
		return
	}
	if handle, ok := c.Live.ThreadAt(w.On.Addr); ok && (w.Kind == trace.WaitJoin || w.Kind == trace.WaitFutex && c.Handles[handle] != 0) {
		w.Kind, w.Owner = trace.WaitJoin, c.Handles[handle]
		if w.Owner == 0 {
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
	case w.Kind == trace.WaitRWLock && c.wordSize() == 8:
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
