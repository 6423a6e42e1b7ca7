package cpython

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/interpreter"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A thread's Python frames are a linked list of their own. Each call of the C function that evaluates them runs a
// stretch of that list: one frame before 3.11, and since then every frame that Python calls without going through C.
// From 3.10 each such call links one of its local variables into a list. That variable's address is in the
// call's native frame, which places the stretch exactly and without symbols. In 3.9 the calls are told by
// their address in the code.

const (
	maxFrames = 2048
	// maxShown is what one location of a trace may hold.
	maxShown = 256
	maxTable = 1 << 20
)

// stack is the Python frames of one thread state.
type stack struct {
	// runs and the frames in each have the innermost first.
	runs []run
	cut  bool
}

// run is the frames that one call of the evaluator is running.
type run struct {
	frames []frame
	// anchor is an address in that call's native frame, or 0.
	anchor uint64
}

type frame struct {
	trace.Frame
	addr uint64
}

// place is an instruction of a code object, and source is where it came from, if the object is sound.
type (
	place struct {
		code   uint64
		offset int
	}
	source struct {
		trace.Frame
		ok bool
	}
)

// stackOf reads the frames of a thread state.
func (v *view) stackOf(state uint64) *stack {
	if s := v.stacks[state]; s != nil {
		return s
	}
	top := v.word(state + v.ThreadFrame)
	if v.Minor == 11 || v.Minor == 12 {
		top = v.word(top + v.CFrameCurrent)
	}
	addrs, whole := v.list(top, v.FramePrevious, maxFrames)
	s := &stack{cut: !whole}
	var current run
	for _, addr := range addrs {
		if v.Minor >= 12 && v.number(addr+v.FrameOwner, 1) == v.OwnerNative {
			current.anchor = addr
			s.end(&current)
			continue
		}
		at := v.sourceOf(v.placeOf(addr))
		if !at.ok {
			s.cut = true
			break
		}
		// From 3.13 the call of a class has a frame of its own, which no source stands for.
		if at.File != "__init__" {
			current.frames = append(current.frames, frame{at.Frame, addr})
		}
		if v.Minor <= 10 || v.Minor == 11 && v.number(addr+v.FrameIsEntry, 1) != 0 {
			s.end(&current)
		}
	}
	s.end(&current)
	if v.Minor == 10 || v.Minor == 11 {
		v.anchor(s, state)
	}
	v.stacks[state] = s
	return s
}

func (s *stack) end(current *run) {
	if len(current.frames) > 0 {
		s.runs = append(s.runs, *current)
	}
	*current = run{}
}

// anchor pairs the runs with the thread's list of C frames, whose last one is part of the thread state.
func (v *view) anchor(s *stack, state uint64) {
	anchors, _ := v.list(v.word(state+v.ThreadCFrame), v.CFramePrevious, maxFrames+1)
	// In 3.10 the last one's link is not initialised.
	if last := slices.IndexFunc(anchors, span{state, v.ThreadSize}.contains); last >= 0 {
		anchors = anchors[:last]
	}
	// The two lists differ for an instant as a call begins or ends.
	if len(anchors) < len(s.runs) || !s.cut && len(anchors) != len(s.runs) {
		return
	}
	for i := range s.runs {
		s.runs[i].anchor = anchors[i]
	}
}

func (v *view) placeOf(frame uint64) place {
	code := v.reference(frame + v.FrameCode)
	switch v.Minor {
	case 9:
		return place{code, v.integer(frame + v.FrameInstruction)}
	case 10:
		return place{code, 2 * v.integer(frame+v.FrameInstruction)}
	}
	return place{code, int(v.word(frame+v.FrameInstruction) - code - v.CodeInstructions)}
}

// sourceOf names an instruction. A negative offset stands for the start of the function.
func (v *view) sourceOf(at place) source {
	if known, ok := v.places[at]; ok {
		return known
	}
	var s source
	if v.is(at.code, "code") {
		s.Function, s.File = v.text(v.word(at.code+v.CodeName)), v.text(v.word(at.code+v.CodeFile))
		s.Line, s.ok = v.line(at), s.Function != ""
	}
	v.places[at] = s
	return s
}

func (v *view) line(at place) int {
	first, lines := v.integer(at.code+v.CodeFirstLine), v.word(at.code+v.CodeLines)
	if at.offset < 0 {
		return first
	}
	size := v.word(lines + v.ObjectSize)
	table := v.bytes(lines+v.BytesData, min(size, maxTable))
	switch {
	case v.flags(lines)&bytesType == 0 || uint64(len(table)) != size:
		return 0
	case v.Minor == 9:
		return lineIn39(table, first, at.offset)
	case v.Minor == 10:
		return lineIn310(table, first, at.offset)
	}
	return lineIn311(table, first, at.offset)
}

// Calls implements interpreter.View. A thread has a state in each of the sub-interpreters that it has entered.
func (v *view) Calls(handle uint64, native []unwind.Frame, complete bool) interpreter.Calls {
	calls := interpreter.Calls{In: map[int][]trace.Frame{}}
	for _, state := range v.states()[handle] {
		s := v.stackOf(state)
		calls.Cut = calls.Cut || s.cut
		hosts := v.hosts(s, native, complete)
		shown := 0
		for i, r := range s.runs {
			for _, f := range r.frames {
				shown++
				if shown > maxShown {
					calls.Cut = true
					break
				}
				if hosts[i] == len(native) {
					calls.Beyond = append(calls.Beyond, f.Frame)
				} else if hosts[i] != unplaced {
					calls.In[hosts[i]] = append(calls.In[hosts[i]], f.Frame)
				}
			}
		}
	}
	return calls
}

const unplaced = -1

// hosts returns for each run the index of its native frame: len(native) if that was not reached, or unplaced.
func (v *view) hosts(s *stack, native []unwind.Frame, complete bool) []int {
	hosts := slices.Repeat([]int{unplaced}, len(s.runs))
	evaluators := v.evaluators(native)
	// Counting is sound only if no call of the evaluator is missing, or without its frame.
	countable := v.Minor == 9 && (len(evaluators) == len(s.runs) || !complete || s.cut)
	for i, r := range s.runs {
		switch {
		case r.anchor != 0:
			hosts[i] = v.holding(r.anchor, native, complete)
		case countable && i < len(evaluators):
			hosts[i] = evaluators[i]
		case countable && !complete:
			hosts[i] = len(native)
		case s.cut && i == len(s.runs)-1:
			// The anchor is past the cut. It is in the next call of the evaluator.
			next := slices.IndexFunc(evaluators, func(e int) bool { return i == 0 || e > hosts[i-1] })
			if next >= 0 && (i == 0 || hosts[i-1] != unplaced) {
				hosts[i] = evaluators[next]
			}
		}
	}
	return hosts
}

// evaluators returns the indexes of the native frames that evaluate Python's.
func (v *view) evaluators(native []unwind.Frame) []int {
	var found []int
	for i, f := range native {
		if slices.ContainsFunc(v.evaluator(), func(s span) bool { return s.contains(f.PC - 1) }) {
			found = append(found, i)
		}
	}
	return found
}

// holding returns the index of the native frame that an address lies in.
func (v *view) holding(anchor uint64, native []unwind.Frame, complete bool) int {
	var inner uint64
	for i, f := range native {
		// A signal's frame may reach from one stack to another.
		holds := anchor >= inner && anchor < f.CFA && !f.Signal
		if holds && v.module.contains(f.PC) && !f.Guessed {
			return i
		}
		if f.CFA != 0 {
			inner = f.CFA
		}
	}
	if !complete && anchor >= inner {
		return len(native)
	}
	return unplaced
}
