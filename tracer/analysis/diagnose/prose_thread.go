package diagnose

import (
	"cmp"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
)

// This file tells the threads that were never joined, and the runtime objects that own threads and were never released.

func (f unjoinedThread) tell(w *wording) {
	v := w.victim
	w.Title = "a std::thread was destroyed before it was joined"
	w.Fix = "stop and join the thread in its owner's destructor, or use std::jthread."
	who, held, container := w.tellDestroyer(f.destroyer), "its thread", "a std::thread"
	if f.holder != nil {
		held = thread(f.thread)
		if f.holder.Data.Variable != nil && (v.Call == nil || v.Call.Object.Variable == nil) {
			container += " in " + declared(f.holder.Data)
		}
		w.add(w.started(f.thread))
		if !f.thread.AliveAt(v.Time) {
			w.add(leftUnjoined(f.thread))
		}
		w.name(append(dataParties(f.holder.Data), routine(f.thread))...)
	}
	w.say("%s destroyed %s although %s had been neither joined nor detached, so the C++ library called std::terminate.",
		who, container, held)
	w.say("The process died there with SIGABRT.")
}

func (f runningThread) tell(w *wording) {
	w.Title = "a thread object was destroyed while its thread was running"
	w.say("%s destroyed a %s while %s was still running, and %s aborted. %s",
		w.tellDestroyer(f.destroyer), short(f.class), w.list(threadsOf(f.running)...), function(f.destructor), w.died())
	w.add(w.started(f.running[0].Thread), stillDoing(f.running[0]))
	w.Fix = "tell the thread to stop, and wait for it, before its object is destroyed."
	w.name(f.destructor.Symbol())
}

// tellDestroyer returns who destroyed a thread's object, and adds the steps and the names of a running destructor.
func (w *wording) tellDestroyer(caller spot) string {
	c := w.victim.Call
	if c == nil {
		return on(w.victim.Thread, cmp.Or(caller.placed(), "the program"))
	}
	w.add(w.began(c), entered(c))
	w.name(callParties(c)...)
	return on(w.victim.Thread, introduce(c))
}

func (l *leak) tell(w *wording) {
	first, last := l.threads[0], l.threads[len(l.threads)-1]
	who := innermost(first.Created.Stack)
	w.Title, w.Fix = "finished threads pile up, never joined or detached", "join each thread, or create it detached."
	w.write("%s started %s that finished and were never joined or detached. Each keeps its stack.",
		creator(who, first.Created.Stack), aside(describe.Count(l.size(), "thread"), routine(first)))
	w.add(w.started(first), leftUnjoined(first), w.started(last))
	w.name(who.name(), routine(first), who.module().Name())
	if l.shortage != nil {
		w.tellShortage(l.shortage, "pthread_create")
	}
}

func (f leakedObject) tell(w *wording) {
	o, threads := f.object, ""
	if len(o.Threads) > 0 {
		threads = ", with " + describe.Count(len(o.Threads), "thread")
	}
	w.Title = o.Type + " was never released"
	w.say("The %s %s made by %s was still alive when the process ended%s.", o.Runtime, o.Type, f.made.API, threads)
	w.add(w.called(o, f.made))
	w.Fix = "release sessions and then the Env before main returns, unless the leak is meant."
	w.name(w.client(o, f.made.Act).name(), f.made.API, o.Module.Name())
}
