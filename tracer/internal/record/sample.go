package record

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/evidence"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// Stacks are sampled in rounds, and only while something has been tearing down for a while, so most programs
// see none. The rounds grow further apart as a teardown lasts, which keeps both the error of a share and the
// number of samples small, whether it takes a tenth of a second or hangs for a day.
const (
	// A teardown is sampled once it has lasted grace. Threads end all the time, so their own destructors get longer.
	grace, threadGrace = 5 * time.Millisecond, 30 * time.Millisecond
	// Rounds are one part in resolution of the teardown's age apart, within these bounds.
	resolution                    = 250
	shortestPeriod, longestPeriod = 2 * time.Millisecond, time.Second
	// A round looks at so many threads of a process that tear down or are waited for, that are active, and that rest.
	maxLeading, maxActive, maxResting = 8, 8, 2
	// maxLooks bounds a round over all processes, since no stop is served meanwhile.
	maxLooks = 32
)

// sampler is the recorder's part in sampling.
type sampler struct {
	// always is the period that the user asked for, or 0.
	always time.Duration
	// candidates holds the processes that may be due.
	candidates map[*process]struct{}
	timer      *time.Timer
	// alarm is when the timer fires, or 0.
	alarm int64
	over  chan struct{}
}

func newSampler(hertz int) sampler {
	s := sampler{candidates: map[*process]struct{}{}, timer: time.NewTimer(time.Hour), over: make(chan struct{})}
	s.timer.Stop()
	if hertz > 0 {
		s.always = time.Second / time.Duration(hertz)
	}
	return s
}

// sampling is what a process is sampled for.
type sampling struct {
	// tearing holds the threads that are in a teardown.
	tearing map[*thread]teardown
	// stop is the teardown that the signal stopSignal began.
	stop       teardown
	stopSignal int
	// parents is the teardown of a parent that waits for a child, as it was last seen to until awaitedUntil.
	parents      teardown
	awaitedUntil int64
	// since is the start of the teardowns of the latest round, and next the time of the next.
	since, next int64
}

// teardown is zero for none.
type teardown struct {
	// due is when its sampling is to begin.
	start, due int64
	// own marks the exit of one thread, which is no reason to sample the others.
	own bool
}

// begun returns a teardown of the whole process. Under eBPF its event comes late, and it may be over already.
func begun(start int64) teardown {
	return teardown{start: start, due: max(start+int64(grace), backend.Now()+int64(shortestPeriod))}
}

// wake has a round look at the process by a time.
func (p *process) wake(at int64) {
	s := &p.sampler
	s.candidates[p] = struct{}{}
	if s.alarm == 0 || at < s.alarm {
		now := backend.Now()
		s.alarm = max(at, now)
		s.timer.Reset(time.Duration(s.alarm - now))
	}
}

// followTeardown comes after each hit, any of which may begin or end a thread's teardown.
func (p *process) followTeardown(t *thread, now int64) {
	shutsDown := slices.ContainsFunc(t.shutdowns, func(c shutdownCall) bool { return c.teardown })
	shared := t.exiting || t.closing > 0 || shutsDown
	within := shared || len(t.running)+len(t.finished) > 0
	known, was := p.sampling.tearing[t]
	d := teardown{start: now, own: true}
	switch {
	case !within:
		delete(p.sampling.tearing, t)
		return
	case shared && was && !known.own:
		return
	case shared:
		d = begun(now)
	default:
		// A thread that gets from one destructor to the next is slow, if at all, only for being traced.
		d.due = backend.Now() + int64(threadGrace)
	}
	if p.sampling.tearing == nil {
		p.sampling.tearing = map[*thread]teardown{}
	}
	p.sampling.tearing[t], p.sampling.next = d, min(p.sampling.next, d.due)
	p.wake(d.due)
	if d.own {
		p.postpone(d.due - int64(threadGrace))
	}
}

// postpone puts off a round that would find nothing. In a program whose threads come and go, none then takes place.
func (p *process) postpone(now int64) {
	s := &p.sampler
	if s.alarm-now > int64(threadGrace/2) || len(s.candidates) > 1 || len(p.sampling.tearing) > maxLeading {
		return
	}
	if plan := p.plan(now); plan.period == 0 && plan.next > s.alarm {
		s.alarm = 0
		p.wake(plan.next)
	}
}

// followStop is told of each stop signal. As in the timeline, the first SIGTERM counts, or else the last signal.
func (p *process) followStop(number int, now int64) {
	if s := &p.sampling; s.stopSignal != int(unix.SIGTERM) {
		s.stop, s.stopSignal, s.next = begun(now), number, 0
		p.wake(s.stop.due)
	}
}

// doubtStop is told of each new thread. A process that goes back to starting them has shrugged off SIGINT or SIGQUIT.
func (p *process) doubtStop(now int64) {
	if s := &p.sampling; s.stopSignal != int(unix.SIGTERM) && now > s.stop.start+int64(time.Second) {
		s.stop = teardown{}
	}
}

// Await implements backend.SampleSink.
func (r *Recorder) Await() bool {
	select {
	case <-r.sampler.timer.C:
		return true
	case <-r.sampler.over:
		return false
	}
}

// Round implements backend.SampleSink.
func (r *Recorder) Round() (running []backend.Running, more bool) {
	now, looks := backend.Now(), 0
	r.sampler.alarm = 0
	// Go's maps are ranged over in a random order, which shares the looks out fairly, here and in choose.
	for p := range r.sampler.candidates {
		plan := p.plan(now)
		switch {
		case r.processes[p.pid] != p || plan.next == 0:
			delete(r.sampler.candidates, p)
			continue
		case plan.period == 0:
			p.wake(plan.next)
			continue
		case now < p.sampling.next || looks >= maxLooks:
			p.wake(max(p.sampling.next, now+int64(shortestPeriod)))
			continue
		}
		p.sampling.since, p.sampling.next = plan.since, plan.next
		for _, t := range p.choose(plan.all, now) {
			looks++
			if !p.sampleAsleep(t) {
				running = append(running, backend.Running{PID: p.pid, TID: t.tid, Period: plan.period})
			}
		}
		p.wake(plan.next)
	}
	return running, len(r.sampler.candidates) > 0
}

// plan is how a process is to be sampled.
type plan struct {
	// period is 0 while nothing is due, and next too if nothing will be.
	period      time.Duration
	since, next int64
	// all reports that every thread is of interest.
	all bool
}

func (p *process) plan(now int64) plan {
	s, result := &p.sampling, plan{since: now}
	consider := func(d teardown) {
		if d.start == 0 {
			return
		}
		next := d.due
		if next <= now {
			period := min(max(time.Duration(now-d.start)/resolution, shortestPeriod), longestPeriod)
			result.period, next = least(result.period, period), now+int64(period)
			result.since, result.all = min(result.since, d.start), result.all || !d.own
		}
		result.next = least(result.next, next)
	}
	for _, d := range s.tearing {
		consider(d)
	}
	consider(s.stop)
	if now < s.awaitedUntil {
		consider(s.parents)
	}
	if always := p.sampler.always; always > 0 {
		result.period, result.next = least(result.period, always), least(result.next, now+int64(always))
		result.since, result.all = 0, true
	}
	return result
}

// least is min, where a first value of 0 stands for none.
func least[T ~int64](a, b T) T {
	if a == 0 {
		return b
	}
	return min(a, b)
}

// choose returns the threads to look at. Thousands of idle ones must not crowd out the few that decide the time.
func (p *process) choose(all bool, now int64) []*thread {
	var chosen []*thread
	leading, active, resting := maxLeading, maxActive, maxResting
	for _, t := range p.threads {
		d, tearing := p.sampling.tearing[t]
		room := &active
		switch {
		case tearing && d.due <= now, all && (t.awaited || t.tid == p.pid):
			room = &leading
		case !all:
			continue
		case t.resting:
			room = &resting
		}
		if *room > 0 {
			*room--
			chosen = append(chosen, t)
		}
	}
	return chosen
}

// sampleAsleep reports false for a thread that runs.
func (p *process) sampleAsleep(t *thread) (done bool) {
	at := backend.At{Time: backend.Now(), PID: p.pid}
	defer p.contain(at)
	sleeper, err := tracee.Asleep(t.tid, p.space.Arch)
	t.resting = sleeper != nil
	if sleeper == nil && err == nil {
		return false
	}
	var memory *os.File
	if err == nil {
		// The leader, through which the recorder reads otherwise, may have exited.
		memory, err = os.Open(fmt.Sprintf("/proc/%d/mem", t.tid))
	}
	if err != nil {
		if p.lives(t.tid) {
			p.Unsampled(at, err)
		}
		return true
	}
	defer memory.Close()
	sleeper.Stack = memory
	event := p.sample(at, t, &sleeper.Thread, memory)
	if !sleeper.Woke() {
		p.emit(event)
		p.awaitChildren(event.Wait, at.Time)
	}
	return true
}

// lives reports a thread that is not on its way out of the kernel, where it has no memory.
func (p *process) lives(tid int) bool {
	return strings.Contains(p.read(fmt.Sprintf("task/%d/status", tid)), "VmSize:")
}

// awaitChildren samples the children of a process that waits for one, whose work is then part of its teardown.
func (p *process) awaitChildren(wait trace.Wait, now int64) {
	if !wait.AwaitsChild() || p.sampler.always > 0 {
		return
	}
	// This outlasts a few rounds that miss the waiting thread.
	const rounds = 16
	for _, child := range p.processes {
		if child.parent == p.pid {
			child.sampling.parents = teardown{start: p.sampling.since, due: now}
			child.sampling.awaitedUntil = now + rounds*max(p.sampling.next-now, int64(shortestPeriod))
			child.wake(max(child.sampling.next, now))
		}
	}
}

// Sample implements backend.SampleSink.
func (r *Recorder) Sample(time int64, pid int, raw *backend.Thread, held bool) {
	at := backend.At{Time: time, PID: pid}
	defer r.contain(at)
	p, t := r.known(backend.At{PID: pid, TID: raw.TID})
	if _, wanted := r.sampler.candidates[p]; t == nil || !wanted {
		return
	}
	var memory io.ReaderAt
	if held {
		memory = raw.Stack
	}
	p.emit(p.sample(at, t, raw, memory))
}

// sample unwinds a thread. Memory is nil unless the thread stands still.
func (p *process) sample(at backend.At, t *thread, raw *backend.Thread, memory io.ReaderAt) *trace.Sample {
	var complete bool
	p.frames, complete = unwind.Walk(p.space.Arch, raw.Regs, raw.Stack, p.space, p.frames[:0])
	event := &trace.Sample{
		At: p.at(at), Thread: t.tid, Stack: p.space.Stack(p.frames, complete), Since: p.elapsed(p.sampling.since),
	}
	if raw.Syscall >= 0 {
		event.Wait = evidence.WaitOf(p.space, raw, p.frames)
	}
	if p.hosted != nil && memory != nil {
		event.Stack = p.merge(p.hosted.Look(memory), t.tp, event.Stack, p.frames)
	}
	return event
}

// Unsampled implements backend.SampleSink.
func (r *Recorder) Unsampled(at backend.At, cause error) {
	// A path would make the text differ from thread to thread.
	if failed := (*fs.PathError)(nil); errors.As(cause, &failed) {
		cause = fmt.Errorf("the thread cannot be read through /proc (%w)", failed.Err)
	}
	r.gapOnce(at, "some stacks are not sampled, so their time ends at the destructor: "+cause.Error())
}
