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
	if p.victim == nil || p.finalisation() == nil {
		return nil
	}
	return cmp.Or(p.endedInsideNativeCode(), p.streamOfDaemon(), p.collectedCallback())
}

// endedInsideNativeCode: pthread_exit unwinds like an exception, which aborts at a noexcept function or a catch (...).
func (p *process) endedInsideNativeCode() *draft {
	t := p.victim.Thread
	where := p.stoppedByPython(t)
	if where == nil || p.victim.Call != nil {
		return nil
	}
	users := spots(locations(where))
	users = slices.DeleteFunc(users, func(s spot) bool { return s.location.Background() })
	d := &draft{identity: []string{"python", "ended", firstOf(users).stable()}}
	d.cite(*t.Quit, p.finalisation(), judgement("the crash came of the unwinding"))
	d.Title = "Python ended a daemon thread inside native code"
	d.say("%s asked for the GIL in %s after Py_FinalizeEx had closed the interpreter.", thread(t),
		cmp.Or(lineage(users), "native code"))
	d.say("Python ends such a thread with pthread_exit, whose unwinding cannot pass a destructor, " +
		"a noexcept function or a catch (...).")
	d.say("%s", p.died())
	d.add(p.started(t), lastSeen(t), step(t, t.Quit.Time, firstOf(users).frame, where, "Python called pthread_exit"))
	d.Parties = []string{firstOf(users).name()}
	p.tellFinalisation(d)
	d.Fix = stopDaemons
	return p.blame(d, direct)
}

// streamOfDaemon: a daemon thread was stopped while it held the lock of a buffered file, which
// finalisation then flushes.
func (p *process) streamOfDaemon() *draft {
	daemons := p.daemons()
	if !strings.Contains(p.end.LastWords+p.end.Message, "at interpreter shutdown") && !p.abortsInStream() ||
		len(daemons) == 0 {
		return nil
	}
	d := &draft{identity: []string{"python", "stream", stableName(routine(daemons[0]))}}
	d.cite(p.finalisation(), judgement("this daemon thread is the one that held the file"))
	d.Title = "Python stopped a daemon thread in the middle of a read or a write"
	d.say("Py_FinalizeEx stopped the daemon %s, and then could not get the lock of a file that was in use there.",
		d.describe(daemons))
	d.say("%s", p.died())
	d.add(p.started(daemons[0]), lastSeen(daemons[0]))
	p.tellFinalisation(d)
	d.Fix = stopDaemons + " If it must block on a file, use os.read and os.write."
	return p.blame(d, direct)
}

// abortsInStream reports the one fatal error that Python formats while it finalises, which is that of a busy file.
func (p *process) abortsInStream() bool {
	return p.victim.Phase == timeline.InterpreterShutdown && p.interpreterClosed() &&
		under(p.victim.Stack, oneOf("_Py_FatalErrorFormat", "_enter_buffered_busy"))
}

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
	d := &draft{identity: []string{"python", "callback", users[0].stable()}}
	d.cite(c, judgement("the callback had been collected"))
	d.Title = "a Python callback was called after finalisation"
	d.say("%s called a Python callback after Py_FinalizeEx had begun to free the callbacks and the interpreter. %s",
		p.victimAmong(users), p.died())
	d.add(p.started(p.victim.Thread))
	d.Parties = []string{users[0].name(), users[0].module().Name()}
	p.tellFinalisation(d)
	d.Fix = "have the library stop and drop the callback before finalisation, from a function registered with atexit."
	return p.blame(d, linked)
}

func isInterpreted(l *trace.Location) bool { return l.Interpreted }
