package timeline

import (
	"iter"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// Builder folds a stream of events. The zero value is ready for use.
//
// It takes any sequence: a process or thread that was never introduced starts
// with its first event, and a time that runs backwards is clamped. It keeps
// some of the events, which must not change afterwards.
type Builder struct {
	tl    Timeline
	byPID map[int]*Process
	// latest saves looking up the same process again.
	latest *Process
	ended  bool
	budget
}

// Fold returns the timeline of some events.
func Fold(events ...trace.Event) *Timeline { return FoldSeq(slices.Values(events)) }

// FoldSeq returns the timeline of a sequence of events.
func FoldSeq(events iter.Seq[trace.Event]) *Timeline {
	var b Builder
	for e := range events {
		b.Add(e)
	}
	return b.Finish()
}

// Add folds in the next event.
func (b *Builder) Add(event trace.Event) {
	if b.full {
		return
	}
	at := event.Where()
	at.Time = clamp(at.Time)
	b.tl.End = max(b.tl.End, at.Time)
	switch e := event.(type) {
	case *trace.Begin:
		b.tl.Begin = *e
	case *trace.End:
		b.tl.Outcome, b.ended = e.Outcome, true
	case *trace.Note:
		b.tl.Notes = append(b.tl.Notes, e)
	case *trace.Gap:
		b.tl.Gaps = append(b.tl.Gaps, e)
		b.tl.Counts.addGap(e)
	case *trace.ProcessStart:
		b.fork(at, e)
	case *trace.Exec:
		b.exec(at, e)
	default:
		if at.PID == 0 {
			b.tl.Extras = append(b.tl.Extras, Extra{Event: event})
		} else {
			b.addToProcess(b.process(at), at, event)
		}
	}
	b.spend(1)
	b.check()
}

// clamp keeps a time in a range in which sums cannot overflow: about two years.
func clamp(t time.Duration) time.Duration { return min(max(t, 0), 1<<56) }

func (b *Builder) addToProcess(p *Process, at trace.At, event trace.Event) {
	if p.live == nil {
		// The process has ended, and only evidence about its end can still matter.
		if !known(event) {
			p.Extras = append(p.Extras, Extra{Event: event, Capture: p.Final()})
		}
		return
	}
	if e, ok := event.(*trace.Sample); ok {
		p.addSample(at.Time, e)
		return
	}
	p.End = max(p.End, at.Time)
	switch e := event.(type) {
	case *trace.StateChange:
		if t := p.running(at.TID); t != nil && e.State <= trace.Stopped && !p.frozen(at.Time) {
			t.setState(at.Time, e.State, e.Futex)
		}
	case *trace.StateTotals:
		if t := p.running(at.TID); t != nil && e.State <= trace.Stopped && !p.frozen(at.Time) {
			t.addTotals(at.Time, e)
		}
	case *trace.Call:
		b.call(p, at, e)
	case *trace.Return:
		if t := p.running(at.TID); t != nil {
			t.leave(at.Time, e.Left)
		}
	case *trace.Register:
		b.register(p, at, e)
	case *trace.ThreadCreate:
		b.create(p, at, e)
	case *trace.ThreadName:
		if t := p.running(at.TID); t != nil && e.Name != t.Name && !t.hasInterpretedName() {
			p.nameThread(t, e.Name)
		}
	case *trace.InterpreterThread:
		p.interpret(at.Time, e)
	case *trace.InterpreterClose:
		if t := p.running(at.TID); t != nil {
			t.closeInterpreter(at.Time)
		}
	case *trace.ThreadExit:
		if t := p.running(at.TID); t != nil && e.Killed {
			t.end(at.Time, Killed)
		} else if t != nil {
			t.end(at.Time, Finished)
		}
	case *trace.Join:
		b.join(p, at, e)
	case *trace.Detach:
		act := b.act(p, at, nil)
		if t := p.live.byTID[e.Target]; t != nil {
			t.reap()
			t.Detached, t.DetachedBy = true, &act
		}
	case *trace.Cancel:
		act := b.act(p, at, e.Stack)
		if t := p.live.byTID[e.Target]; t != nil {
			t.Cancelled, t.eventful = &act, true
		}
	case *trace.ThreadQuit:
		if act := b.act(p, at, e.Stack); act.Thread != nil {
			act.Thread.Quit = &act
		}
	case *trace.ThreadCreateFailed:
		p.FailedThreads = append(p.FailedThreads, &Failure{b.notable(p, at, e.Stack), e.Errno, e.Routine})
	case *trace.KeyCreate:
		b.createKey(p, at, e)
	case *trace.KeyDelete:
		b.deleteKey(p, at, e)
	case *trace.Throw:
		p.Throws = append(p.Throws, &Throw{b.notable(p, at, e.Stack), e.Type})
	case *trace.Exit:
		b.exit(p, at, e)
	case *trace.Load:
		b.load(p, at, e)
	case *trace.Unload:
		b.unload(p, at, e)
	case *trace.Dlclose:
		b.dlclose(p, at, e)
	case *trace.DlcloseReturn:
		if t := p.running(at.TID); t != nil {
			t.leaveDlclose(at.Time)
		}
	case *trace.Object:
		b.object(p, at, e)
	case *trace.Signal:
		b.signal(p, at, e)
	case *trace.Shutdown:
		b.shutdown(p, at, e)
	case *trace.ShutdownReturn:
		if t := p.running(at.TID); t != nil {
			t.leaveShutdown(at.Time, e)
		}
	case *trace.Startup:
		b.startup(p, at, e)
	case *trace.Frequent:
		p.markFrequent(at.Time, e)
	case *trace.Capture:
		b.capture(p, at, e)
	case *trace.ThreadCapture:
		b.captureThread(p, at, e)
	case *trace.ProcessExit:
		p.Outcome = e.Outcome
		if e.Outcome.Kind == trace.OutcomeDetached {
			p.end(at.Time, Alive)
		} else {
			p.end(at.Time, Killed)
		}
	default:
		extra := Extra{Event: event, Thread: p.live.byTID[at.TID], Capture: p.Final()}
		if t := p.running(at.TID); t != nil {
			extra.Call = t.live.call
		}
		p.Extras = append(p.Extras, extra)
	}
}

// known reports whether addToProcess has a case for an event.
func known(event trace.Event) bool {
	switch event.(type) {
	case *trace.StateChange, *trace.StateTotals, *trace.Call, *trace.Return, *trace.Register,
		*trace.ThreadCreate, *trace.ThreadName, *trace.ThreadExit, *trace.Join, *trace.Detach, *trace.Cancel,
		*trace.ThreadQuit, *trace.ThreadCreateFailed, *trace.KeyCreate, *trace.KeyDelete, *trace.Throw,
		*trace.Exit, *trace.Load, *trace.Unload, *trace.Dlclose, *trace.DlcloseReturn, *trace.Object,
		*trace.Signal, *trace.Shutdown, *trace.ShutdownReturn, *trace.Startup, *trace.Frequent,
		*trace.InterpreterThread, *trace.InterpreterClose, *trace.Sample,
		*trace.Capture, *trace.ThreadCapture, *trace.ProcessExit:
		return true
	}
	return false
}

// Finish closes what is still open and returns the timeline. The Builder cannot be used again.
func (b *Builder) Finish() *Timeline {
	for _, p := range b.tl.Processes {
		if p.live != nil {
			p.end(b.tl.End, Alive)
		}
	}
	if root := b.tl.Root(); root != nil && !b.ended {
		b.tl.Outcome = root.Outcome
	}
	b.admit()
	tl := b.tl
	return &tl
}

// act describes what an event's thread does now. It shows that the thread is no longer in a join.
func (b *Builder) act(p *Process, at trace.At, stack *trace.Stack) Act {
	t := b.thread(p, at)
	if t == nil {
		return Act{Time: at.Time, Stack: stack}
	}
	now := t.advance(at.Time)
	t.endJoin(now)
	return Act{now, t, stack, t.live.call}
}

// notable is like act, and also keeps the thread from being merged into a Group.
func (b *Builder) notable(p *Process, at trace.At, stack *trace.Stack) Act {
	act := b.act(p, at, stack)
	if act.Thread != nil {
		act.Thread.eventful = true
	}
	return act
}

// recovered is act for an event that may tell of the time before ortrace joined.
func (b *Builder) recovered(p *Process, at trace.At, stack *trace.Stack, recovered bool) Act {
	if recovered {
		return Act{Time: at.Time, Stack: stack}
	}
	return b.act(p, at, stack)
}
