package ebpf

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/ortrace/ortrace/bpf"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// process is a traced process.
type process struct {
	pid int
	// pidfd is -1 for a process that was gone before ortrace heard of it.
	pidfd   int
	mem     *os.File
	threads map[int]*thread
	// latest is the time of its latest event.
	latest int64

	// held reports that the leader is ptraced, and leaderless that it has exited or is about to.
	held, leaderless bool
	// execShown reports that the Sink knows of the exec at which the leader is about to stop.
	execShown bool
	// senders holds the latest sender of each signal that asks to stop.
	senders map[int]backend.Sender
	// frozen, during a capture, is when it began to be stopped.
	frozen int64
	// joined is when the Sink last read the process from /proc, and unlinked when its links were last dropped.
	joined, unlinked int64
	// sanitizer marks a program that may trace itself to look for leaks.
	sanitizer bool
	// debugged marks a process that was left to a debugger, or its descendant. It is neither held nor probed.
	debugged bool
	// parent is the process that gets a SIGCHLD at its end, if that is traced.
	parent int

	placed   map[mapping]map[*probe.Probe]bool
	linked   map[*probe.Probe]bool
	batches  []*batch
	replaced []uint32

	death *death
	// status is set once its last thread has exited.
	status *unix.WaitStatus
}

func (b *Backend) addProcess(pid int) *process {
	if old := b.processes[pid]; old != nil {
		b.end(old) // Its end was lost, and its id has come round again.
	}
	p := &process{
		pid: pid, threads: map[int]*thread{pid: {}}, senders: map[int]backend.Sender{},
		placed: map[mapping]map[*probe.Probe]bool{}, linked: map[*probe.Probe]bool{},
	}
	var err error
	if p.pidfd, err = unix.PidfdOpen(pid, 0); err != nil {
		p.pidfd = -1
	}
	b.processes[pid] = p
	b.roster.Add(pid)
	return p
}

func (b *Backend) removeProcess(p *process) {
	b.unlink(p, every)
	for _, id := range p.replaced {
		delete(b.points, id)
	}
	p.closeMemory()
	if p.pidfd >= 0 {
		_ = unix.Close(p.pidfd)
	}
	p.pidfd, p.held = -1, false
	delete(b.processes, p.pid)
	b.roster.Remove(p.pid)
	if len(b.retired) >= b.maxRetired()/2 && !b.detached {
		b.closeRetired()
	}
}

func (b *Backend) sortedProcesses() []*process {
	return slices.SortedFunc(maps.Values(b.processes), func(p, q *process) int { return p.pid - q.pid })
}

// ended reports whether every thread has exited, and so has put its last event in the ring.
func (p *process) ended() bool {
	if p.pidfd < 0 {
		return true
	}
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.pidfd), Events: unix.POLLIN}}, 0)
	return n > 0
}

func (p *process) path(name string) string { return "/proc/" + strconv.Itoa(p.pid) + "/" + name }

// memory returns the memory of a process whose leader still has it, or nil.
func (p *process) memory() io.ReaderAt {
	if p.mem == nil {
		var err error
		if p.mem, err = os.Open(p.path("mem")); err != nil {
			return nil
		}
	}
	return p.mem
}

func (p *process) closeMemory() {
	if p.mem != nil {
		p.mem.Close()
		p.mem = nil
	}
}

// oldestThread returns the thread that is likeliest to last, or the leader if there is no other.
func (p *process) oldestThread() int {
	if !p.leaderless {
		return p.pid
	}
	oldest := p.pid
	for tid, t := range p.threads {
		if tid != p.pid && (oldest == p.pid || cmp.Or(cmp.Compare(t.born, p.threads[oldest].born), tid-oldest) < 0) {
			oldest = tid
		}
	}
	return oldest
}

// renew forgets the program that the process ran before an exec.
func (b *Backend) renew(p *process, caller int) {
	t := p.threads[caller]
	if t == nil {
		t = &thread{}
	}
	if caller != p.pid {
		// The links were made for the former leader, and it was the one ptraced.
		b.unlink(p, every)
		p.held, p.unlinked = false, backend.Now()
	}
	t.exiting = nil
	p.threads, p.leaderless, p.sanitizer = map[int]*thread{p.pid: t}, false, false
	p.closeMemory()
	clear(p.placed)
}

// exec reports a process that is held after an execve.
func (b *Backend) exec(p *process, at backend.At, caller int) {
	b.renew(p, caller)
	p.held = true
	b.sink.Exec(at, caller)
}

func (b *Backend) onExec(p *process, h *bpf.RawHeader) {
	caller := int(h.Arg)
	if t := p.threads[caller]; t != nil {
		p.threads[p.pid] = t
	}
	at := p.moment(h)
	switch {
	case has(h, bpf.RawFlagHELD) && (at.Time > p.joined || p.held):
		p.execShown = true
		b.exec(p, at, caller)
	case at.Time > p.joined || caller != p.pid && at.Time > p.unlinked:
		b.renew(p, caller)
		b.join(p, at, backend.At{})
	default:
		// The Sink came late enough to find this program already.
		if caller != p.pid {
			delete(p.threads, caller)
			b.sink.ThreadExit(backend.At{Time: at.Time, PID: p.pid, TID: caller}, true)
		}
	}
}

// fork reports a child that has not run yet, or that needs no probes before its exec.
func (b *Backend) fork(parent, child *process, at backend.At, shared, held bool) {
	pid := child.pid
	child.held, child.sanitizer, child.latest = held, parent.sanitizer, at.Time
	child.threads[pid].begin(at.Time)
	var refused []backend.Refusal
	if !shared {
		refused = b.inherit(child, parent)
	} else if held {
		b.inheritPtraceHook(child, parent)
	}
	b.sink.Fork(at, pid)
	b.reportRefusals(child, at.Time, refused)
}

func (b *Backend) onFork(parent *process, at backend.At, h *bpf.RawHeader) {
	pid, shared, held := int(h.Arg), has(h, bpf.RawFlagSHARED), has(h, bpf.RawFlagHELD)
	// A child shows in /proc just before its birth is reported, and an attach may have found it there.
	if found := b.processes[pid]; found != nil && found.joined != 0 && !found.ended() {
		return
	}
	child := b.addProcess(pid)
	child.parent, child.debugged = parent.pid, parent.debugged
	if held || shared {
		b.fork(parent, child, at, shared, held)
		if !held {
			// An exec takes long enough that it can often still be caught.
			child.sanitizer = false
			b.seize(child)
		}
		return
	}
	if child.ended() {
		b.fork(parent, child, at, true, false)
		b.sink.Gap(backend.At{Time: at.Time, PID: pid}, trace.GapProbe, at.Time, 0,
			fmt.Sprintf("process %d ended before its probes could be placed; --backend ptrace follows every child exactly", pid))
		return
	}
	child.sanitizer = parent.sanitizer
	child.threads[pid].begin(at.Time)
	b.join(child, backend.At{Time: at.Time, PID: pid, TID: pid}, at)
}

// seize starts to hold a descendant of the command, so that what it does next is exact.
// If that fails the process is still followed, only later.
func (b *Backend) seize(p *process) {
	holding := b.launched && !b.detached
	needsPtraceItself := p.sanitizer || p.debugged
	if holding && !needsPtraceItself && !p.ended() {
		_, err := b.loop.Seize(p.pid)
		p.held = err == nil
	}
}

// join has the Sink read a process that ran before it could be held.
func (b *Backend) join(p *process, at, parent backend.At) {
	b.seize(p)
	p.joined, p.latest = backend.Now(), max(p.latest, at.Time)
	tasks := tracee.Tasks(p.pid)
	for _, tid := range tasks {
		if p.threads[tid] == nil {
			p.threads[tid] = &thread{}
		}
	}
	if status, err := tracee.ReadStatus(p.pid); err == nil && status.State == 'Z' && len(tasks) > 1 {
		p.leaderless = true
		delete(p.threads, p.pid)
	}
	for _, t := range p.threads {
		t.begin(max(t.latest, at.Time))
	}
	b.sink.Join(at, parent)
	// It may be past the hook that tells of its leak check.
	if p.sanitizer {
		b.releasing = append(b.releasing, p)
	}
	if p.debugged {
		b.sink.Gap(at, trace.GapProbe, at.Time, 0, fmt.Sprintf("process %d has no probes, as it runs under a debugger", p.pid))
	}
}

// end reports a process none of whose threads is left.
func (b *Backend) end(p *process) {
	if b.processes[p.pid] != p {
		return
	}
	b.finishDeath(p, nil)
	at := backend.At{Time: p.latest, PID: p.pid, TID: p.pid}
	if p.status != nil {
		for _, tid := range slices.Sorted(maps.Keys(p.threads)) {
			b.sink.ThreadExit(backend.At{Time: at.Time, PID: p.pid, TID: tid}, true)
		}
		b.sink.ProcessExit(at, *p.status)
	} else {
		b.sink.Gap(backend.At{Time: backend.Now(), PID: p.pid}, trace.GapLost, at.Time, 0, fmt.Sprintf("process %d ended unseen", p.pid))
	}
	b.removeProcess(p)
	if p.pid == b.root {
		b.root = -1
		close(b.done)
	}
}
