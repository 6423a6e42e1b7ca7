package ptrace

import (
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
)

// A running thread is sampled by stopping it for a moment. Perf could do without that, but most containers refuse it,
// and it shows an ordinary user none of the time that a thread spends in the kernel.

// Sample implements backend.Backend.
func (b *Backend) Sample(sink backend.SampleSink) {
	for sink.Await() {
		b.loop.Do(func() {
			b.samples = sink
			b.states.drain(clock())
			running, _ := sink.Round()
			for _, r := range running {
				if t := b.states.thread(r.TID); t != nil && !t.Stopped() && !t.process().released {
					b.peek(t)
				}
			}
		})
	}
}

func (b *Backend) peek(t *thread) {
	// Some calls start over when they are interrupted, and would never end if that happened in every round.
	if regs := t.Finishing(); regs != nil {
		b.sample(t, regs, regs.PC(), clock())
	} else if t.asked == 0 && t.Peek() == nil {
		t.asked = clock()
	}
}

// peeked is told of every stop, any of which uses up an interruption.
func (b *Backend) peeked(t *thread, stop *tracee.Stop, now int64) {
	asked := t.asked
	t.asked = 0
	if asked == 0 || stop.Kind != tracee.Pause || t.Regs() == nil {
		return
	}
	// The thread has not been in its own code since it was asked, however long a system call went on.
	pc := t.process().code.truePC(t)
	b.sample(t, t.Regs(), pc, asked)
	if now-asked > longSpan {
		b.sample(t, t.Regs(), pc, now)
	}
}

func (b *Backend) sample(t *thread, regs *tracee.Regs, pc uint64, now int64) {
	b.pages.reset(t.Process.Memory())
	seen := backend.Thread{TID: t.TID, Regs: regs.DWARF(), Stack: &b.pages, Syscall: -1}
	seen.Regs.Set(regs.Arch().PC, pc)
	b.samples.Sample(now, t.Process.PID, &seen, t.Stopped())
}
