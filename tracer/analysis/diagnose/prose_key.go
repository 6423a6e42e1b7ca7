package diagnose

import (
	"fmt"

	"github.com/ortrace/ortrace/tracer/trace"
)

func (f ownKeyRead) tell(w *wording) {
	c := f.Call
	w.Title = "key destructor read its own key, which libc had already cleared"
	w.write("%s, the destructor of %s, calls pthread_getspecific on that same key.", placed(c.Function), key(c.Key))
	w.say("libc clears the slot before the call, so on %s it got NULL.", thread(c.Thread))
	if w.blamed {
		w.sayDied()
	} else {
		w.say("It ignores its argument, so the value was never cleaned up.")
	}
	w.add(w.registered(c), w.began(c), ran(c, "libc cleared key %d and called %s", c.Key.Index, function(c.Function)))
	w.Fix = "use the destructor's argument, and pass it on to the functions that need it."
	w.name(c.Function.Symbol(), moduleOf(c.Function).Name(), routine(c.Thread))
	w.name(dataParties(c.Key.Holder)...)
}

func (f *keyLoop) tell(w *wording) {
	c, name := f.last, fmt.Sprintf("pthread key %d", f.last.KeyIndex)
	w.name(c.Function.Symbol(), moduleOf(c.Function).Name(), f.setter.Function.Symbol(), routine(c.Thread))
	if c.Key != nil {
		name = key(c.Key)
		w.name(dataParties(c.Key.Holder)...)
	}
	w.Title = "key was set again in every round of destructors, and its value leaked"
	w.Fix = "keep destructors from creating the value again: mark the thread as ending, " +
		"and have the accessor honour that."
	who := fmt.Sprintf("%s, the destructor of %s,", placed(c.Function), name)
	rounds := fmt.Sprintf("%d rounds on %s", lastRound, thread(c.Thread))
	switch f.left {
	case newValue:
		w.write("%s left a new value in that key each time it ran.", who)
		w.say("libc gave up after %s, and the last value was never destroyed.", rounds)
	case valueFromOther:
		w.write("%s and %s each give the other's key a new value.", placed(c.Function), placed(f.setter.Function))
		w.say("libc gave up after %s, and the last value of %s was never destroyed.", rounds, name)
	case ownArgument:
		w.Title, w.Fix = "key destructor kept its value to the end", "none is needed if something else frees the value."
		w.write("%s stored its own argument again in all %s.", who, rounds)
		w.say("Runtimes do this so that later destructors can still find the value.")
	case marker:
		w.Title, w.Fix = "key destructor left a marker in its key", "none is needed."
		w.write("%s stored a marker there in all %s. A marker owns nothing.", who, rounds)
	}
	w.add(w.registered(c), w.began(c), ran(f.first, "round %d called %s", f.first.Round, function(c.Function)))
	w.add(ran(f.setter, "round %d called %s, which set key %d once more",
		lastRound, function(f.setter.Function), c.KeyIndex))
}

func (f foreignKey) tell(w *wording) {
	k, deleter := f.key, f.deleter
	w.Title = "a module deleted another module's key"
	w.write("%s deleted %s, which belongs to %s.",
		aside(deleter.name(), deleter.module().Name(), position(deleter.frame)), key(k), f.maker.module().Name())
	if k.Destructor != nil {
		w.say("Every thread's value for it was lost, and its destructor %s will not run.", function(k.Destructor))
	} else {
		w.say("Every thread's value for it was lost.")
	}
	if w.blamed {
		w.say("Its owner went on to use it on %s. %s", thread(w.victim.Thread), w.died())
	}
	if f.former != nil {
		w.add(w.did(*f.former.Deleted, "deleted its own key %d", k.Index))
	}
	w.add(w.created(k), w.did(*k.Deleted, "deleted key %d", k.Index), w.started(f.orphan))
	if c := k.Deleted.Call; c != nil {
		w.add(w.closed(c.Dlclose))
	}
	w.Fix = "delete a key only if this module created it, and only once. 0 is a valid key, so keep a flag beside it."
	w.name(deleter.name(), deleter.module().Name(), f.maker.name())
	w.name(dataParties(k.Holder)...)
}

func (f *piledKeys) tell(w *wording) {
	first, last := f.keys[0], f.keys[len(f.keys)-1]
	w.Title, w.Fix = "pthread keys pile up", "create one key for all its users, or delete each key with its owner."
	loads := ""
	if f.loads >= leakyLoads {
		loads, w.Fix = fmt.Sprintf(", over %d loads of its library", f.loads), deleteKeyFix
	}
	w.write("%s created %d keys that were never deleted%s.", creator(f.maker, last.Created.Stack), len(f.keys), loads)
	w.add(w.did(first.Created, "created the first, %s", key(first)))
	for _, k := range f.keys {
		if m := w.leftBy(k); m != nil && m.Unloaded.Dlclose != nil {
			w.add(extended(w.closed(m.Unloaded.Dlclose), fmt.Sprintf(", which left key %d behind", k.Index)))
			break
		}
	}
	w.add(w.did(last.Created, "created the last, %s", key(last)))
	w.name(f.maker.name(), f.maker.module().Name())
	w.name(dataParties(last.Holder)...)
	if f.shortage != nil {
		w.Title = "pthread keys ran out"
		w.tellShortage(f.shortage, "pthread_key_create")
	}
}

func (w *wording) tellShortage(s *shortage, call string) {
	w.say("In the end %s failed with %s.", call, trace.ErrnoName(s.Errno))
	w.add(w.did(s.Act, "got %s from %s", trace.ErrnoName(s.Errno), call))
	if s.fatal {
		w.sayDied()
	}
}
