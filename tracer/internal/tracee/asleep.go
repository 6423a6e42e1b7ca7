package tracee

import (
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"golang.org/x/sys/unix"
)

// The kernel does not tell when a call began, but the scheduler shows when a thread last ran. Each
// processor has a clock of its own for that, which is compared with ours by running there for a moment.

// nap is a look at a sleeping thread, just before it is seized.
type nap struct {
	// lastRan is on the clock of the processor cpu.
	lastRan time.Duration
	cpu     int
	// sleeps counts the times that the thread has gone to sleep.
	sleeps int
}

func readNap(tid int) *nap {
	const cpuField = 36
	text, _ := os.ReadFile(procPath(tid, "sched"))
	fields := statFields(tid)
	if len(text) == 0 || len(fields) <= cpuField {
		return nil
	}
	n := new(nap)
	n.cpu, _ = strconv.Atoi(fields[cpuField])
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, ":")
		switch value = strings.TrimSpace(value); strings.TrimSpace(key) {
		case "se.exec_start":
			n.lastRan, _ = time.ParseDuration(value + "ms")
		case "nr_voluntary_switches":
			n.sleeps, _ = strconv.Atoi(value)
		}
	}
	return n
}

// timedNap looks at a thread only if it sleeps in a call that may have a time-out.
func (p *Process) timedNap(tid int) *nap {
	if r := sleepingRegs(tid, p.is32()); r == nil || !r.mayTimeOut() {
		return nil
	}
	return readNap(tid)
}

// sleptSince returns how long a stopped thread had been in the sleep that was seen, or 0 if it has woken from that one.
func (t *Thread) sleptSince(before *nap) time.Duration {
	const ownStop = 1
	if now := readNap(t.TID); now == nil || now.sleeps != before.sleeps+ownStop {
		return 0
	}
	lead, ok := t.Process.loop.clockLead(before.cpu)
	if !ok {
		return 0
	}
	return max(time.Duration(t.arrived)-before.lastRan-lead, 0)
}

// clockLead returns how far our clock is ahead of a processor's. That only grows, so a late
// measure errs on the safe side.
func (l *Loop) clockLead(cpu int) (time.Duration, bool) {
	var allowed, only unix.CPUSet
	only.Set(cpu)
	if unix.SchedGetaffinity(0, &allowed) != nil || unix.SchedSetaffinity(0, &only) != nil {
		return 0, false
	}
	defer func() { _ = unix.SchedSetaffinity(0, &allowed) }()
	// Asking for its own processor time has the scheduler bring this thread's record up to date.
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, new(unix.Timespec))
	own := readNap(l.tid)
	if own == nil {
		return 0, false
	}
	return time.Duration(backend.Now()) - own.lastRan, true
}
