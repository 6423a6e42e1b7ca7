package cpython

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/internal/interpreter"
	"github.com/ortrace/ortrace/tracer/trace"
)

// The interpreter knows nothing of a thread's name, or whether it is a daemon. Those are attributes of the Thread
// object of the module threading, whose methods are on the stack whenever one is started, run or joined.

const (
	maxInterpreters = 64
	maxThreads      = 1 << 15
)

// view implements interpreter.View.
type view struct {
	*python
	*reader
	byHandle map[uint64][]uint64
	places   map[place]source
	stacks   map[uint64]*stack
}

func (v *view) interpreters() []uint64 {
	found, _ := v.list(v.word(v.runtime+v.RuntimeInterpreters), v.InterpreterNext, maxInterpreters)
	return found
}

// states returns the thread states by the pthread_t of their threads.
func (v *view) states() map[uint64][]uint64 {
	if v.byHandle == nil {
		v.byHandle = map[uint64][]uint64{}
		for _, in := range v.interpreters() {
			states, _ := v.list(v.word(in+v.InterpreterThreads), v.ThreadNext, maxThreads)
			for _, state := range states {
				handle := v.word(state + v.ThreadID)
				v.byHandle[handle] = append(v.byHandle[handle], state)
			}
		}
	}
	return v.byHandle
}

// frames returns a thread's frames, innermost first.
func (v *view) frames(handle uint64) []frame {
	var all []frame
	for _, state := range v.states()[handle] {
		for _, r := range v.stackOf(state).runs {
			all = append(all, r.frames...)
		}
	}
	return all
}

func (f frame) inThreading(function string) bool {
	return f.Function == function && (strings.HasSuffix(f.File, "/threading.py") || f.File == "threading.py")
}

// self returns the first argument of a frame.
func (v *view) self(f frame) uint64 { return v.reference(f.addr + v.FrameLocals) }

// object returns the Thread that some frames are running, or 0.
func (v *view) object(frames []frame) uint64 {
	if n := len(frames); n > 0 && frames[n-1].inThreading("_bootstrap") {
		return v.self(frames[n-1])
	}
	return 0
}

// Starting implements interpreter.View.
func (v *view) Starting(creator uint64) (interpreter.Thread, bool) {
	frames := v.frames(creator)
	if len(frames) == 0 || !frames[0].inThreading("start") {
		return interpreter.Thread{}, false
	}
	return v.describe(v.self(frames[0])), true
}

// Thread implements interpreter.View.
func (v *view) Thread(handle uint64) (interpreter.Thread, bool) {
	frames := v.frames(handle)
	if len(frames) == 0 {
		return interpreter.Thread{}, false
	}
	var t interpreter.Thread
	if object := v.object(frames); object != 0 {
		t = v.describe(object)
		// A subclass has no target, but a run of its own, which _bootstrap calls through _bootstrap_inner.
		if n := len(frames); t.Body.Function == "" && n >= 3 && !frames[n-3].inThreading("run") {
			t.Body = v.start(v.placeOf(frames[n-3].addr).code)
		}
	}
	t.Iterating = slices.ContainsFunc(frames, v.iterating)
	t.JoinsAll = frames[0].inThreading("_shutdown")
	if frames[0].inThreading("_wait_for_tstate_lock") && len(frames) > 1 {
		frames = frames[1:]
	}
	if frames[0].inThreading("join") {
		t.Joins = v.running(v.self(frames[0]))
	}
	return t, true
}

// iterating reports a frame that is in the body of a for loop: FOR_ITER comes before it, and jumps past it at the end.
// An inline cache may look like that instruction, so this errs towards yes.
func (v *view) iterating(f frame) bool {
	at := v.placeOf(f.addr)
	start, unit := at.code+v.CodeInstructions, 2
	if v.Minor <= 10 {
		start = v.word(start) + v.BytesData
	}
	if v.Minor == 9 {
		unit = 1
	}
	code, argument := v.bytes(start, uint64(min(max(at.offset, 0), maxTable))), 0
	for i := 0; i+1 < len(code); i += 2 {
		argument = argument<<8 | int(code[i+1])
		if slices.Contains(v.ForIter, int(code[i])) && i+2+unit*argument >= at.offset {
			return true
		}
		if int(code[i]) != v.ExtendedArg {
			argument = 0
		}
	}
	return false
}

// running returns the thread that runs a Thread, or 0. Its _ident is that pthread_t, in digits of 30 bits.
func (v *view) running(object uint64) uint64 {
	digits := v.attribute(object, "_ident") + v.IntegerDigits
	handle := v.number(digits, 4) | v.number(digits+4, 4)<<30
	if v.object(v.frames(handle)) != object {
		return 0
	}
	return handle
}

func (v *view) describe(object uint64) interpreter.Thread {
	t := interpreter.Thread{Name: v.text(v.attribute(object, "_name"))}
	daemonic := v.attribute(object, "_daemonic")
	t.Awaited = v.is(daemonic, "bool") && v.integer(daemonic+v.IntegerDigits) == 0
	target := v.attribute(object, "_target")
	if v.is(target, "method") {
		target = v.word(target + v.MethodFunction)
	}
	if v.is(target, "function") {
		t.Body = v.start(v.word(target + v.FunctionCode))
	}
	return t
}

// start returns the first line of a code object, or nothing.
func (v *view) start(code uint64) trace.Frame {
	if s := v.sourceOf(place{code, -1}); s.ok {
		return s.Frame
	}
	return trace.Frame{}
}

// State implements interpreter.View. From 3.12 a sub-interpreter may have a GIL of its own.
func (v *view) State() interpreter.State {
	state := interpreter.State{Closed: v.word(v.runtime+v.RuntimeFinalizing) != 0}
	for _, in := range v.interpreters() {
		lock := interpreter.Lock{Addr: v.runtime + v.RuntimeGIL, Size: v.GILSize}
		if v.Minor >= 12 {
			lock.Addr = v.word(in + v.InterpreterGIL)
		}
		if v.integer(lock.Addr+v.GILLocked) == 1 {
			lock.Holder = v.word(v.word(lock.Addr+v.GILHolder) + v.ThreadID)
		}
		state.Locks = append(state.Locks, lock)
	}
	return state
}
