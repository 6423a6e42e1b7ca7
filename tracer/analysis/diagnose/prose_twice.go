package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// This file tells what was done twice: a destruction, a release, a shutdown or exit itself.

const twiceTitle = "one object was destroyed twice"

func (f *twoDestructions) tell(w *wording) {
	first, second := f.first, f.second
	w.Title = twiceTitle
	name := variable(f.object)
	if v := f.object.Variable; v != nil {
		name = aside(local(f.object), typeOf(v))
	}
	switch {
	case f.merged:
		w.write("%s and %s each define %s.", owner(second).Name(), owner(first).Name(), name)
		w.say("The loader merged the two into one object, and each module built it and registered its destructor.")
		w.Fix = "define it in one library that both link against, or hide the copies with -fvisibility=hidden."
	case first.Kind != second.Kind:
		w.write("%s is both an exit handler and an ELF destructor, so it ran twice on %s.", placed(second.Function), name)
		w.Fix = "run the cleanup in one of the two ways, or make it safe to repeat."
	default:
		w.write("%s was registered twice for %s, which was not built again between the two calls.",
			placed(second.Function), name)
		w.Fix = "register the cleanup once, or make it safe to repeat."
	}
	if second.Kind == trace.TLSDestructor {
		w.say("Both ran on %s.", thread(second.Thread))
	}
	if f.crashedInside {
		w.write("%s", strings.Replace(w.died(), "there", "in the second destruction", 1))
	} else if f.corrupted {
		w.say("The heap was later found corrupt.")
	}
	for i, c := range []*timeline.Call{first, second} {
		if c.Registration != nil {
			w.add(w.registering(c, "registered "+function(c.Function)))
		}
		s := ran(c, "%s destroyed %s%s", function(c.Function), variable(f.object), []string{"", " again"}[i])
		if f.merged {
			s.Text += ", as registered by " + owner(c).Name()
		}
		w.add(s)
	}
	w.add(w.closed(first.Dlclose))
	w.name(append(dataParties(f.object), second.Function.Symbol(), owner(first).Name(), owner(second).Name())...)
}

func (f sharedBlock) tell(w *wording) {
	w.Title, w.Fix = twiceTitle, "give the block one owner, or share it with std::shared_ptr."
	w.write("%s and %s both owned the block at %#x, and the destructor of each freed it. %s",
		declared(f.first.Object), declared(f.second.Object), f.second.Held[0], w.died())
	w.add(w.registered(f.second), w.began(f.second), entered(f.second))
	w.add(ran(f.first, "%s freed the block", destructor(f.first)))
	w.name(callParties(f.first)...)
}

func (f freedByHand) tell(w *wording) {
	c := f.destructor
	w.Title, w.Fix = twiceTitle, "leave the cleanup to exit, or clear each pointer as it is freed."
	if f.Calls {
		w.say("%s freed memory that was already free.", introduce(c))
		w.write("%s also calls it by hand, so this was most likely its second run.", placed(f.Function))
	} else {
		w.say("%s freed memory of %s that was already free.", introduce(c), variable(f.Data))
		w.write("%s frees it too and leaves the pointer set, so that most likely came first.", placed(f.Function))
	}
	w.sayDied()
	w.add(w.registered(c), w.began(c), entered(c))
	w.name(append(dataParties(f.Data), f.Function.Symbol())...)
}

func (f extraRelease) tell(w *wording) {
	o, again := f.object, w.who(f.extra.Act)
	if f.extra.Call != nil {
		again = introduce(f.extra.Call)
	}
	earlier, n := w.client(o, f.last.Act).name(), len(o.Creations)
	w.Title = fmt.Sprintf("one %s was released twice", o.Type)
	w.write("%s called %s on the %s %s that %s had already released.",
		capital(again), f.extra.API, o.Runtime, o.Type, earlier)
	w.say("It had %s and %s.", describe.Count(n, "creation"), describe.Count(len(o.Releases), "release"))
	if w.blamed {
		w.sayDied()
	}
	w.add(w.called(o, o.Creations[n-1]), w.called(o, f.last), extended(w.called(o, f.extra), " again"))
	w.Fix = "give the handle one owner: after releasing it by hand, take it out of the wrapper that would release it too."
	w.name(w.client(o, f.extra.Act).name(), f.extra.API, earlier, o.Module.Name())
}

func (f twoShutdowns) tell(w *wording) {
	first, second := f.first, f.second
	library := second.Function.Module.Name()
	w.Title = "one handle was closed twice"
	w.Fix = "give the handle one owner, and clear each copy of it when it is closed."
	deed := "closed the same handle"
	if f.wholeLibrary {
		w.Title, w.Fix = "a library was shut down twice", "shut it down in one place, or remember that it is down."
		deed = "shut " + library + " down"
	}
	if first.Call == nil && second.Call != nil {
		deed += " by hand"
	}
	if f.byOwner {
		w.write("%s called %s on a handle that was already free.", capital(w.shutter(second)), function(second.Function))
		w.say("It most likely went with its owner, when %s called %s.", w.shutter(first), function(first.Function))
		w.Fix = "end the handle before its owner, or leave it to the owner."
	} else {
		w.write("%s called %s %s after %s had %s with %s.",
			capital(on(second.Thread, w.shutter(second))), function(second.Function),
			describe.Duration(second.Time-first.Time), w.shutter(first), deed, function(first.Function))
	}
	w.sayDied()
	w.add(w.shutdownStep(first), extended(w.shutdownStep(second), ", a second time"), w.began(second.Call))
	w.name(second.Function.Symbol(), firstOf(w.callers(second)).frame.Function, library)
}

func (f twoExits) tell(w *wording) {
	first, second := f.first, f.second
	w.Title, w.Fix = "two threads ran exit at once", "let one thread exit, and have the others ask it to or call _exit."
	busy := ""
	if f.busy != nil {
		busy = ", which was then in " + introduce(f.busy)
	}
	w.say("%s called exit %s after %s had%s.",
		thread(second.Thread), describe.Duration(second.Time-first.Time), thread(first.Thread), busy)
	w.add(w.exiting(first), w.exiting(second))
	w.name(innermost(second.Stack).name(), routine(second.Thread), innermost(first.Stack).name(), routine(first.Thread))

	shown := []*timeline.Call{f.busy}
	if l := f.link; l != nil {
		w.write("%s %s %s on %s while %s still needed it.", capital(function(l.culprit.Function)),
			l.verb(), declared(l.subject()), briefly(l.culprit.Thread), briefly(w.victim.Thread))
		w.write("%s", l.because())
		shown = append(shown, l.culprit)
	}
	if w.victim != nil {
		shown = append(shown, w.victim.Call)
	}
	for i, c := range append(shown, f.taken) {
		if !slices.Contains(shown[:i], c) {
			w.add(entered(c))
			w.name(callParties(c)...)
		}
	}
	switch {
	case f.queued:
		w.say("This libc made the second wait, which older ones do not.")
	case w.blamed:
		w.sayDied()
	case f.busy != nil && !f.busy.Finished:
		w.say("The process ended with %s unfinished.", function(f.busy.Function))
	default:
		w.say("The two shared out the exit handlers, whose order no longer held.")
	}
}
