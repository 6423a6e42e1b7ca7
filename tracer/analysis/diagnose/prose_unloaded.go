package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
)

const (
	deleteKeyFix  = "delete the key in the library's destructor, or link the library with -z nodelete."
	joinInsideFix = "stop and join the library's threads before dlclose, or link the library with -z nodelete."
)

func (f unloadedUse) tell(w *wording) {
	w.name(f.code.Symbol())
	if f.need == parkedInside || f.need == destructorOwed {
		w.name(routine(f.user.Thread))
	}
	w.tellUnloading(f.library)
	switch c := f.user; f.need {
	case parkedInside:
		w.Title, w.Fix = "thread was left inside a library that had been unloaded", joinInsideFix
		w.say("%s was still in %s when %s was unmapped. It would have crashed on waking, and the run ended first.",
			threadIn(c.Thread, f.code), placed(f.code), f.library.Name())
		w.add(w.started(c.Thread), stillDoing(c))
	case destructorOwed:
		w.Title, w.Fix = "thread owes a destructor call to a library that has been unloaded", deleteKeyFix
		w.say("%s holds a value for %s, whose destructor %s was unmapped with its library. "+
			"The thread would have crashed on ending, and the run ended first.",
			thread(c.Thread), key(f.key), placed(f.code))
		w.add(w.created(f.key), atCapture(c, "still alive, holding a value for key %d", f.key.Index))
	case keyLeftBehind:
		w.Title, w.Fix = "library was unloaded without deleting its key", deleteKeyFix
		w.write("%s was unmapped while it was still the destructor of %s. "+
			"No thread ended with a value for that key in this run.", placed(f.code), key(f.key))
		w.add(w.created(f.key))
	default:
		f.tellCrash(w)
	}
}

func (f unloadedUse) tellCrash(w *wording) {
	m, t, c := f.library, f.user.Thread, f.user.Call
	when := "as " + m.Name() + " was being unmapped"
	if since := f.user.Time - m.Unloaded.Time; since > 0 {
		when = fmt.Sprintf("%s after %s was unmapped", describe.Duration(since), m.Name())
	}
	switch f.need {
	case calledAsKeyDestructor:
		w.Title, w.Fix = "thread exited into a library that had been unloaded", deleteKeyFix
		w.say("The destructor of pthread key %d, %s, was called on %s %s.", c.KeyIndex, placed(f.code), thread(t), when)
		w.add(w.registered(c), extended(w.began(c), fmt.Sprintf(", holding a value for key %d", c.KeyIndex)))
	case calledAsHandler:
		w.Title = "teardown called into a library that had been unloaded"
		w.write("%s was still registered, and was called on %s %s.", placed(f.code), thread(t), when)
		w.add(w.registered(c), w.began(c))
		w.Fix = "register the handler from the library's own code, so that dlclose runs it, " +
			"or link the library with -z nodelete."
	case calledThroughPointer:
		w.Title = "thread called into a library that had been unloaded"
		w.say("%s called %s %s, through a pointer that had outlived the library.", w.victimIn(c), placed(f.code), when)
		w.Fix = "drop every callback, signal handler and object of the library before dlclose, " +
			"or link it with -z nodelete."
	case returnedFromOwnDlclose:
		w.Title = "thread unloaded the library that it was running in"
		w.say("%s called dlclose from under %s, and returned there %s.", thread(t), placed(f.code), when)
		w.Fix = "put off the dlclose until the call into the library has returned."
	case stillRunning:
		w.Title, w.Fix = "thread was still running in a library that had been unloaded", joinInsideFix
		w.say("%s was still in %s, and went on there %s.", threadIn(t, f.code), placed(f.code), when)
		w.add(w.started(t))
		if by := t.DetachedBy; by != nil {
			w.add(noted(by.Thread, by.Time, "%s was detached, and left running", briefly(t)))
		}
	case dataRead:
		w.Title = "thread used data of a library that had been unloaded"
		w.say("%s used the data at %s+%#x %s. A pointer into the library, such as a string or an object's vtable, "+
			"had outlived it.", w.victimIn(c), m.Name(), w.end.Fault.Addr-m.Bias, when)
		w.Fix = "destroy every object that the library made before dlclose, or link it with -z nodelete."
	}
	w.sayDied()
}

// tellUnloading adds the step that unloaded a library, and names the library and who closed it.
func (w *wording) tellUnloading(m *timeline.Module) {
	w.name(m.Name())
	u := m.Unloaded
	if u.Dlclose == nil {
		w.add(noted(u.Thread, u.Time, "%s was unmapped", m.Name()))
		return
	}
	s := w.closed(u.Dlclose)
	if u.Dlclose.Module != m {
		s.Text += ", which unmapped " + m.Name()
	}
	// The function that calls dlclose is often a wrapper, and its caller the one that decided.
	found := spots(callersOf(u.Dlclose.Stack))
	if first := firstOf(found); first.frame.Function == "" {
		found = outside(first.module(), found)
	}
	callers := slices.DeleteFunc(telling(found), func(name string) bool {
		return name == "main" || strings.Contains(s.Text, name) || strings.Contains(name, "+0x")
	})
	w.add(extended(s, beneath(callers)))
	w.name(w.who(u.Dlclose.Act))
}
