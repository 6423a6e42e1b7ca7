package tracee

// A traced thread is woken by what it would sleep through untraced: a signal that it ignores, or
// the tracer's wish to stop it. The kernel restarts most calls without loss. The rest fail with
// EINTR, or return the part that they have transferred, and the tracer has to finish those.
//
// While the thread is stopped, its registers show the call as interrupted, which is the truth if a
// handler is about to run. Otherwise it goes on with arguments for the rest of the transfer or of the
// time, and is stopped again at the call's end, where it gets its own arguments and the whole result.

import (
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"golang.org/x/sys/unix"
)

// The results by which a call asks the kernel to restart it.
const (
	eRestartSys = -512
	// eRestartNoHand restarts the call, or fails it with EINTR if a handler runs first.
	eRestartNoHand = -514
	eRestartBlock  = -516
)

// unfinished is an interrupted system call.
type unfinished struct {
	// regs are those of the interruption.
	regs Regs
	// done is how much has been transferred of total, which is 0 unless the call waits for all of it.
	done, total int64
	// start is when its time-out began. It is never too early.
	start int64
	// limit is the time-out among its arguments. It is read once: after an earlier tracer it lies where the rest is put.
	limit time.Duration
	// patience is the time-out of its socket, after which it fails with expiry.
	patience time.Duration
	expiry   unix.Errno
	timer    *time.Timer

	// restarted is set from the thread's going on until its next stop, and entered once it is in the call again.
	restarted, entered bool
}

func isSyscallStop(status unix.WaitStatus) bool {
	return status.Stopped() && status.StopSignal() == unix.SIGTRAP|0x80
}

// interruptedCall returns the call that only tracing has interrupted, if the stopped thread is in one.
func (t *Thread) interruptedCall() *unfinished {
	c, r := t.call, t.Regs()
	t.call = nil
	inSignalCode := event(t.status) == 0 || event(t.status) == unix.PTRACE_EVENT_STOP
	if r == nil || !r.mayFinish() || !inSignalCode || t.listen {
		return nil
	}
	if c == nil || !c.regs.sameCall(r) {
		c = t.examine(r)
		if c == nil {
			return nil
		}
	}
	if t.listened {
		// Job control interrupts an untraced thread too. The SIGCONT that comes next must not undo that.
		if r.result() != eRestartSys && r.result() != eRestartNoHand {
			t.endCall(r.result())
		}
		return nil
	}
	if t.signal != 0 {
		if status, _ := ReadStatus(t.TID); status.Caught&Bit(t.signal) != 0 {
			return nil
		}
	}
	return c
}

// finishCall has the thread take up its call again, and reports whether it is to stop at system calls for that.
func (t *Thread) finishCall() bool {
	c := t.interruptedCall()
	if c == nil {
		return false
	}
	left := c.patience - time.Duration(backend.Now()-c.start)
	if c.patience > 0 && left <= 0 {
		t.endCall(c.outcome(-int64(c.expiry)))
		return false
	}
	if _, ok := t.askForRest(c); !ok {
		return false
	}
	t.call, c.restarted, c.entered = c, true, false
	if c.patience > 0 {
		// A socket's time-out is no argument, so the tracer keeps the time.
		c.timer = time.AfterFunc(left, func() {
			t.Process.loop.Do(func() {
				if t.call == c && c.restarted {
					_ = t.Interrupt() // A thread that was killed waits for nothing.
				}
			})
		})
	}
	return true
}

// outcome returns the result of the whole call from that of its last part. An error after some progress is dropped.
func (c *unfinished) outcome(result int64) int64 {
	if c.done > 0 {
		return c.done
	}
	return result
}

// endCall gives the thread a result that no later stop takes for an interruption.
func (t *Thread) endCall(result int64) {
	t.regs.setResult(result)
	if result != eRestartBlock {
		t.regs.leaveSyscall()
	}
	t.Changed()
	t.call = nil
}

// absorb takes the result of a part, and puts the registers back. It reports whether the call is still unfinished.
func (t *Thread) absorb(c *unfinished, result int64) bool {
	c.rest()
	more := result == -int64(unix.EINTR) || result <= eRestartSys && result >= eRestartNoHand
	if result > 0 && c.total > 0 {
		c.done, c.start = c.done+result, backend.Now()
		more = c.done < c.total
	}
	c.regs.setResult(c.outcome(result))
	t.regs, t.call = c.regs, c
	t.Changed()
	if !more {
		t.endCall(c.outcome(result))
	}
	return more
}

func (c *unfinished) rest() {
	c.restarted, c.entered = false, false
	if c.timer != nil {
		c.timer.Stop()
	}
}

// showInterrupted is for a stop that comes before a restarted call has returned.
func (t *Thread) showInterrupted() {
	c, r := t.call, t.Regs()
	c.rest()
	if r == nil || r.SP() != c.regs.SP() {
		t.call = nil
		return
	}
	t.regs = c.regs
	t.Changed()
}

// atSyscall serves a stop at the entry or the exit of a system call, which the loop's user is not shown.
func (t *Thread) atSyscall() {
	t.stopped, t.fetched, t.dirty, t.signal = true, false, false, 0
	r := t.Regs()
	if r == nil || !t.stillStopped() {
		t.stopped = false
		return
	}
	switch c := t.call; {
	case c == nil || !c.restarted:
		t.catchUntracedClone()
	case c.entered:
		// Whether a handler is about to run shows only in the kernel's signal code, so the thread is sent there.
		more := t.absorb(c, r.result())
		t.interrupting = t.interrupting || more
	case r.SP() == c.regs.SP():
		c.entered = true
	default:
		c.rest() // A handler that was installed a moment ago is running.
		t.call = nil
	}
	// Any stop uses up an interruption.
	if t.interrupting {
		_ = t.Interrupt()
	}
	_ = t.run(t.continuation(t.call != nil && t.call.restarted))
}

// continuation returns the request by which the thread goes on.
func (t *Thread) continuation(finishing bool) int {
	if finishing || t.watchesClones {
		return unix.PTRACE_SYSCALL
	}
	return unix.PTRACE_CONT
}

// spareOthers comes before a thread goes on. A signal for the whole process wakes one thread, and any other that
// passes through the kernel's signal code may take it first. The one that was woken would then return from its
// call without a stop. So while an ignored signal is pending, the others are stopped first.
func (t *Thread) spareOthers() {
	p := t.Process
	frozen := event(t.status) == unix.PTRACE_EVENT_STOP && !t.peeked
	if !p.disturbed || p.Alone() || t.exiting || frozen {
		return
	}
	pending := t.SharedPending()
	if pending == 0 {
		return
	}
	if status, _ := ReadStatus(t.TID); pending&^status.Blocked&status.Inert() == 0 {
		return
	}
	var exposed []*Thread
	for _, other := range p.Threads() {
		if other != t && (other.call == nil || !other.call.restarted) {
			exposed = append(exposed, other)
		}
	}
	p.loop.freeze(exposed, false)
}
