package ebpf

import (
	"bytes"
	"slices"
	"time"
	"unsafe"

	"github.com/ortrace/ortrace/bpf"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// maxRecord is the room that the largest record takes in the ring.
const maxRecord = frameSize + int(unsafe.Sizeof(bpf.RawLibrary{}))

// thread is a live thread.
type thread struct {
	// born is 0 for a thread whose start was not seen.
	born int64
	// latest is the time of its latest event, and stated that of its latest state.
	latest, stated int64

	// These gather the attachments of its next hit or its death.
	regs      registers
	stack     stack
	text      string
	libraries []backend.Library

	// asleep is when it went to sleep, while it sleeps, and slept the length of its latest sleep since it last stopped.
	asleep int64
	slept  time.Duration
	// signal is the one that the probe program has sent to hold it.
	signal unix.Signal
	// waker is the thread that last woke it, at the time woken.
	waker int
	woken int64

	// exiting is its state at _exit, after which it takes no signal that would show it.
	exiting *backend.Thread
}

func (t *thread) begin(now int64) { t.latest, t.stated = now, now }

func has(h *bpf.RawHeader, flag bpf.RawFlag) bool { return h.Flags&uint16(flag) != 0 }

func (p *process) thread(tid int) *thread {
	t := p.threads[tid]
	if t == nil {
		t = &thread{}
		p.threads[tid] = t
	}
	return t
}

// moment returns when and where an event happened. A program can be preempted
// between reading the clock and taking its place in the ring, so time is kept from running backwards.
func (p *process) moment(h *bpf.RawHeader) backend.At {
	t := p.thread(int(h.Tid))
	t.latest = max(t.latest, int64(h.Time))
	switch d, kind := p.death, bpf.RawKind(h.Kind); {
	case d != nil && d.shown:
		// A held leader sends its last totals only after the capture.
		t.latest = max(t.latest, d.time)
	case d != nil && kind != bpf.RawKindDEATH && kind != bpf.RawKindEXIT:
		// Other threads run on for a moment after the first has met its end.
		d.time = max(d.time, t.latest)
	}
	p.latest = max(p.latest, t.latest)
	return backend.At{Time: t.latest, PID: p.pid, TID: int(h.Tid)}
}

// deliver acts on one record of the ring.
func (b *Backend) deliver(record []byte) {
	h := view[bpf.RawHeader](record)
	kind := bpf.RawKind(h.Kind)
	if has(h, bpf.RawFlagWAITING) {
		b.waiting = append(b.waiting, *h)
	}
	p := b.processes[int(h.Pid)]
	if p == nil {
		return
	}
	switch kind {
	case bpf.RawKindSTATE, bpf.RawKindTOTALS, bpf.RawKindNAME:
		// Another processor may report on a thread just as it exits.
		if t := p.threads[int(h.Tid)]; t != nil {
			b.onState(p, t, h, record)
		}
	case bpf.RawKindCLONE:
		at := p.moment(h)
		if !has(h, bpf.RawFlagTHREAD) {
			b.onFork(p, at, h)
			return
		}
		child := p.thread(int(h.Arg))
		child.born = at.Time
		child.begin(max(child.latest, at.Time))
		b.sink.ThreadStart(at, int(h.Arg), view[bpf.RawWord](record).Value)
	case bpf.RawKindEXEC:
		b.onExec(p, h)
	case bpf.RawKindEXIT:
		b.onExit(p, h)
	case bpf.RawKindHIT:
		b.onHit(p, view[bpf.RawHit](record))
	case bpf.RawKindSENT:
		b.onSent(p, view[bpf.RawSent](record))
	case bpf.RawKindHANDLED:
		b.onHandled(p, view[bpf.RawWord](record))
	case bpf.RawKindWAKER:
		if t := p.threads[int(h.Tid)]; t != nil {
			t.waker, t.woken = int(h.Arg), int64(view[bpf.RawWord](record).Value)
		}
	case bpf.RawKindDEATH:
		b.onDeath(p, view[bpf.RawDeath](record))
	default:
		p.thread(int(h.Tid)).gather(kind, record)
	}
}

func (t *thread) gather(kind bpf.RawKind, record []byte) {
	switch kind {
	case bpf.RawKindREGS:
		t.regs = view[bpf.RawRegs](record).Words
		t.stack = stack{bytes: t.stack.bytes[:0]}
	case bpf.RawKindCHUNK:
		start := view[bpf.RawWord](record)
		t.stack.add(start.Value, record[unsafe.Sizeof(*start):][:start.Header.Arg])
	case bpf.RawKindTEXT:
		t.text = unix.ByteSliceToString(view[bpf.RawText](record).Text[:])
	case bpf.RawKindLISTED, bpf.RawKindLIBRARY:
		listed := view[bpf.RawListed](record)
		library := backend.Library{LinkMap: listed.LinkMap, Bias: listed.Bias, Dynamic: listed.Dynamic}
		if kind == bpf.RawKindLIBRARY {
			fresh := view[bpf.RawLibrary](record)
			library.Path = unix.ByteSliceToString(fresh.Path[:])
			// Only a file linked at address 0 starts at its bias.
			if bytes.HasPrefix(fresh.Head[:], []byte("\x7fELF")) {
				library.Head = slices.Clone(fresh.Head[:])
			}
		}
		t.libraries = append(t.libraries[:min(int(listed.Header.Arg), len(t.libraries))], library)
	}
}

func (b *Backend) onState(p *process, t *thread, h *bpf.RawHeader, record []byte) {
	t.timeSleep(h)
	if p.frozen != 0 && int64(h.Time) >= p.frozen && bpf.RawKind(h.Kind) != bpf.RawKindNAME {
		return
	}
	at := p.moment(h)
	switch bpf.RawKind(h.Kind) {
	case bpf.RawKindNAME:
		b.sink.ThreadName(at, unix.ByteSliceToString(view[bpf.RawName](record).Name[:]))
		return
	case bpf.RawKindSTATE:
		b.sink.State(at, trace.State(h.Arg), view[bpf.RawWord](record).Value)
	default:
		b.sink.Totals(at, apportion(view[bpf.RawTotals](record).Spent, time.Duration(at.Time-t.stated)), trace.State(h.Arg))
	}
	t.stated = at.Time
}

// timeSleep follows a change of state. Totals may stand for later sleeps than the one that is known.
func (t *thread) timeSleep(h *bpf.RawHeader) {
	switch kind := bpf.RawKind(h.Kind); {
	case kind == bpf.RawKindNAME:
		return
	case kind == bpf.RawKindTOTALS:
		t.slept = 0
	case t.asleep != 0:
		t.slept = time.Duration(int64(h.Time) - t.asleep)
	}
	t.asleep = 0
	if trace.State(h.Arg) == trace.Blocked {
		t.asleep = int64(h.Time)
	}
}

// apportion makes totals add up to the time that they stand for. They differ
// only after a loss, or if the thread was preempted while it sent them.
func apportion(raw [4]uint64, total time.Duration) (spent [4]time.Duration) {
	for _, state := range []trace.State{trace.Blocked, trace.Runnable, trace.Stopped} {
		spent[state] = min(time.Duration(raw[state]), total)
		total -= spent[state]
	}
	spent[trace.OnCPU] = total
	return spent
}

func (b *Backend) onHit(p *process, raw *bpf.RawHit) {
	h := &raw.Header
	if raw.Signal != 0 {
		p.thread(int(h.Tid)).signal = unix.Signal(raw.Signal)
	}
	pt := b.points[h.Arg]
	if pt == nil || pt.process != p || int64(h.Time) < pt.from || int64(h.Time) >= pt.until {
		return
	}
	pr := pt.probes[raw.Position]
	bias := raw.Ip - pr.Addr
	if !p.placed[mapping{pt.binary, bias}][pr] {
		return
	}
	t, hit := p.thread(int(h.Tid)), &b.hit
	*hit = backend.Hit{At: p.moment(h), Probe: pr, Bias: bias, Values: raw.Values, TP: raw.Tp}
	if has(h, bpf.RawFlagTEXTED) {
		hit.Text = t.text
	}
	if pr.Kind == probe.Loader {
		hit.Loader = &backend.Loader{State: int(raw.LoaderState), Libraries: t.libraries[:min(int(raw.Libraries), len(t.libraries))]}
		if len(t.libraries) > 0 {
			t.libraries = make([]backend.Library, 0, len(t.libraries)+1)
		}
	}
	// The thread runs at most the probed instruction before it stops, and goes on only after this drain.
	held := raw.Signal != 0 && p.held || has(h, bpf.RawFlagWAITING) && b.catch(p, h)
	if pr.Kind.IsHook() {
		b.hooked(p, hit)
		return
	}
	if held && !p.leaderless {
		hit.Memory = p.memory()
	}
	if has(h, bpf.RawFlagSTACKED) {
		t.stack.rest = hit.Memory
		hit.Regs, hit.Stack = t.regs.dwarf(has(h, bpf.RawFlagCOMPAT)), &t.stack
		if pr.Kind == probe.ExitNow {
			t.exiting = &backend.Thread{TID: hit.TID, TP: hit.TP, Regs: hit.Regs, Stack: t.stack.clone(), Syscall: -1}
		}
	}
	if has(h, bpf.RawFlagCUT) && hit.Memory == nil {
		b.losses.cut(hit.Time)
	}
	points := b.lastPoint
	b.sink.Hit(hit)
	_, registers := calls[pr.Kind]
	if registers && b.lastPoint != points && !held {
		b.sink.Gap(backend.At{Time: backend.Now(), PID: p.pid}, trace.GapLost, hit.Time, 0,
			"a destructor may have run before it could be probed; --backend ptrace has no such gap")
	}
}

func (b *Backend) onExit(p *process, h *bpf.RawHeader) {
	at := p.moment(h)
	delete(p.threads, at.TID)
	killed := has(h, bpf.RawFlagKILLED)
	switch {
	case has(h, bpf.RawFlagOUSTED) && at.TID == p.pid:
		// The thread that execs goes on under this id.
	case killed && p.death != nil && !p.death.shown:
		p.death.exits = append(p.death.exits, at)
	default:
		if p.death != nil {
			at.Time = max(at.Time, p.death.time)
		}
		b.sink.ThreadExit(at, killed)
	}
	if has(h, bpf.RawFlagLAST) {
		p.status = new(unix.WaitStatus(h.Arg))
	}
	if !killed && p.status == nil {
		p.leaderless = p.leaderless || at.TID == p.pid
		if p.leaderless && len(p.threads) > 0 {
			b.reanchor(p, at.TID, false, at.Time)
		}
	}
	// The thread that finds itself the last can overtake the one before it.
	if p.status != nil && len(p.threads) == 0 && !b.reaps(p) {
		b.end(p)
	}
}
