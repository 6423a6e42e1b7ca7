package ptrace

import (
	"bytes"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// replay is a thread's place at a breakpoint whose probes have fired, but whose
// instruction had not run when a signal came. The handler returns to the breakpoint.
type replay struct{ addr, sp uint64 }

// maxReplays bounds what handlers that never return can leave behind.
const maxReplays = 8

// arrived serves a thread that has run into a breakpoint, and is back at its address. Blocked is from wasTrapBlocked.
func (b *Backend) arrived(t *thread, s *site, blocked bool, now int64) {
	p := t.process()
	if t.Regs() == nil || t.Unreported() {
		return
	}
	again := false
	if i := slices.Index(t.replays, replay{s.addr, t.Regs().SP()}); i >= 0 {
		t.replays, again = slices.Delete(t.replays, i, i+1), true
	}
	var pause time.Duration
	var exits bool
	var leaving *process
	var reason string
	if !again && !p.code.disarmed {
		b.pages.reset(p.Memory())
		for _, pr := range s.probes {
			switch hit := b.fire(t, pr, s.mapping.bias, now); {
			case hit == nil:
			case pr.Kind.IsHook():
				leaving, reason = b.hooked(t, s, hit)
			default:
				pause += b.sink.Hit(hit)
			}
			exits = exits || pr.Kind == probe.ExitNow
		}
	}
	t.blockTrap(blocked)
	if leaving != nil {
		b.letGo(leaving, reason, nil)
	}
	pass := func() {
		if exits && !p.exited && !p.died {
			p.exited = true
			b.capture(p, backend.Capture{At: backend.At{TID: t.TID}, Reason: trace.CaptureExit})
		}
		if t.Regs() != nil && !t.Unreported() && p.code.armed(s) {
			b.pass(t, s, again)
		}
	}
	if pause <= 0 {
		pass()
		return
	}
	resume := t.Hold()
	time.AfterFunc(pause, func() { b.loop.Do(func() { resume(pass) }) })
}

// step runs one instruction of a thread, and reports whether it ran.
func (t *thread) step() bool {
	mask := t.Mask()
	t.SetMask(mask &^ trapBit) // Or else the step would reset the handler.
	defer t.blockTrap(mask&trapBit != 0)
	return t.Step()
}

// fire carries out a probe's fetches. It returns nil for one that is silent.
func (b *Backend) fire(t *thread, pr *probe.Probe, bias uint64, now int64) *backend.Hit {
	if pr.Guard != 0 && t.slots[pr.Guard] == 0 || t.Regs() == nil {
		return nil
	}
	regs, hit := t.Regs(), &b.hit
	*hit = backend.Hit{At: t.at(now), Probe: pr, Bias: bias, TP: regs.TP(), Regs: regs.DWARF(), Stack: &b.pages, Memory: &b.pages}
	for i := range pr.Fetch {
		hit.Values[i] = b.fetch(t, &pr.Fetch[i], hit)
	}
	if pr.Text != nil {
		var text [probe.MaxText]byte
		n, _ := b.pages.ReadAt(text[:], int64(b.fetch(t, pr.Text, hit)))
		before, _, _ := bytes.Cut(text[:n], []byte{0})
		hit.Text = string(before)
	}
	if pr.Save != 0 {
		t.slots[pr.Save] = b.fetch(t, &pr.Saving, hit)
	}
	t.slots[probe.TeardownSlot] = uint64(max(int(t.slots[probe.TeardownSlot])+pr.Kind.Teardown(), 0))
	return hit
}

func (b *Backend) fetch(t *thread, f *probe.Fetch, hit *backend.Hit) uint64 {
	var v uint64
	switch f.Base {
	case probe.Register:
		v, _ = hit.Regs.Get(f.Reg)
	case probe.ThreadPointer:
		v = hit.TP
	case probe.Bias:
		v = hit.Bias
	case probe.Saved:
		v = t.slots[f.Slot]
	}
	index, _ := hit.Regs.Get(f.Index)
	v += index * uint64(f.Scale)
	regs := t.Regs()
	if regs == nil {
		return 0
	}
	for _, offset := range f.Loads {
		var ok bool
		if v, ok = b.pages.word(regs.Word(v+uint64(offset)), regs.Arch().WordSize); !ok {
			return 0
		}
	}
	return regs.Word(v + uint64(f.Add))
}
