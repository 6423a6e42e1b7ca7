package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// pythonCrash explains the crashes that follow from how Python ends, and whose failing operand does not show that.
func (p *process) pythonCrash() *draft {
	if p.finalisation() == nil {
		return nil
	}
	return cmp.Or(p.endedInsideNativeCode(), p.streamOfDaemon(), p.collectedCallback())
}

// endedDaemon is a thread that Python ended as it asked for the GIL, under some native functions.
type endedDaemon struct {
	where *trace.Stack
	users []spot
}

// endedInsideNativeCode: pthread_exit unwinds like an exception, which aborts at a noexcept function or a catch (...).
func (p *process) endedInsideNativeCode() *draft {
	t := p.victim.Thread
	where := p.stoppedByPython(t)
	if where == nil || p.victim.Call != nil {
		return nil
	}
	users := slices.DeleteFunc(spots(locations(where)), func(s spot) bool { return s.location.Background() })
	d := newDraft(endedDaemon{where, users}, "python", "ended", firstOf(users).stable())
	return p.blame(d.cite(*t.Quit, p.finalisation(), judgement("the crash came of the unwinding")), direct)
}

// busyStream is a file whose lock one of some daemon threads held, the likeliest first.
type busyStream struct{ daemons []*timeline.Thread }

// streamOfDaemon: a daemon thread was stopped while it held the lock of a buffered file, which
// finalisation then flushes.
func (p *process) streamOfDaemon() *draft {
	daemons := p.daemons()
	if !strings.Contains(p.end.LastWords+p.end.Message, "at interpreter shutdown") && !p.abortsInStream() ||
		len(daemons) == 0 {
		return nil
	}
	d := newDraft(busyStream{daemons}, "python", "stream", stableName(routine(daemons[0])))
	return p.blame(d.cite(p.finalisation(), judgement("this daemon thread is the one that held the file")), direct)
}

// abortsInStream reports the one fatal error that Python formats while it finalises, which is that of a busy file.
func (p *process) abortsInStream() bool {
	return p.victim.Phase == timeline.InterpreterShutdown && p.interpreterClosed() &&
		under(p.victim.Stack, oneOf("_Py_FatalErrorFormat", "_enter_buffered_busy"))
}

// lateCallback is a call of a Python callback by some native functions.
type lateCallback struct{ users []spot }

// collectedCallback: a library calls a callback of ctypes or cffi, which finalisation has freed with its module.
func (p *process) collectedCallback() *draft {
	all, c := p.failingLocations(), p.finalisation()
	i := slices.IndexFunc(all, func(l *trace.Location) bool { return strings.HasPrefix(l.Module.Name(), "libffi") })
	// libffi also makes the calls in the other direction, and then Python is further out.
	if i < 0 || slices.ContainsFunc(all, isInterpreted) || !p.interpreterClosed() {
		return nil
	}
	users := slices.DeleteFunc(spots(all[i:]), func(s spot) bool {
		return s.module() == all[i].Module || s.location.Background()
	})
	if len(users) == 0 || under(&trace.Stack{Locations: all}, oneOf("ffi_call")) {
		return nil
	}
	d := newDraft(lateCallback{users}, "python", "callback", users[0].stable())
	return p.blame(d.cite(c, judgement("the callback had been collected")), linked)
}

func isInterpreted(l *trace.Location) bool { return l.Interpreted }
