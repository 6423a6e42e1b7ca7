package record

import (
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/trace"
)

// thread is what the recorder remembers of a live thread.
type thread struct {
	tid int
	// tp is the thread pointer, and handle the pthread_t.
	tp, handle uint64
	name       string

	// creating and making are the pthread_create and the pthread_key_create under way.
	creating *trace.ThreadCreate
	making   *trace.KeyCreate
	madeBy   *trace.TailCall
	objects  []objectCall
	// starting is what an interpreter knows of the thread that is being created.
	starting *trace.InterpreterThread

	// locals holds the thread_local objects that await their destructors, by address.
	locals   map[uint64]trace.Pointer
	running  []call
	finished []*trace.Call
	// floor counts the calls that were running when the thread called exit. They never return.
	floor          int
	lastKey, round int
	exiting        bool
	closing        int
	throw          *trace.Throw

	shutdowns []shutdownCall
	// handling is the stop signal whose handler is running, or 0. reading reports a read of a signalfd under way.
	handling int
	reading  bool
	// awaited marks a thread that another has begun to join, and resting one that sleeps and has nothing new to show.
	awaited, resting bool
}

func (p *process) addThread(tid int) *thread {
	t := &thread{tid: tid}
	p.threads[tid] = t
	p.Counts.LiveThreads.Add(1)
	return t
}

// startThread writes a creation and remembers the new thread.
func (p *process) startThread(event *trace.ThreadCreate) *thread {
	p.Counts.Threads.Add(1)
	p.emit(event)
	t := p.addThread(event.Child)
	return t
}

// identify learns a thread's pointer. The main thread has one before it is known how to get its pthread_t from that.
func (p *process) identify(t *thread, tp uint64) {
	if handle := p.space.Handle(tp); handle != 0 && t.handle != handle {
		t.tp, t.handle = tp, handle
		p.handles[handle] = t.tid
	}
}

// thread returns the thread of an event, or nil if its process is unknown. A
// thread whose start was lost begins here.
func (r *Recorder) thread(at backend.At) (*process, *thread) {
	p := r.processes[at.PID]
	if p == nil {
		return nil, nil
	}
	t := p.threads[at.TID]
	if t == nil {
		t = p.startThread(&trace.ThreadCreate{At: r.at(backend.At{Time: at.Time, PID: at.PID}), Child: at.TID, Recovered: true})
	}
	return p, t
}

// known returns the thread of an event, or nil. The scheduler goes on reporting a thread after its exit.
func (r *Recorder) known(at backend.At) (*process, *thread) {
	if p := r.processes[at.PID]; p != nil {
		return p, p.threads[at.TID]
	}
	return nil, nil
}

// ThreadStart implements backend.Sink.
func (r *Recorder) ThreadStart(at backend.At, child int, tp uint64) {
	p, creator := r.thread(at)
	if p == nil {
		return
	}
	event := creator.creating
	creator.creating = nil
	if p.threads[child] != nil {
		return // Found in /proc while the process was being joined.
	}
	if event == nil {
		event = &trace.ThreadCreate{}
	} else {
		event.Handle = p.space.Handle(tp)
	}
	event.At, event.Child = r.at(at), child
	t := p.startThread(event)
	t.name = creator.name
	p.doubtStop(at.Time)
	p.introduce(creator, event)
	if tp != creator.tp { // A raw clone may leave the creator's thread pointer in place.
		p.identify(t, tp)
	}
	if n := len(creator.objects); n > 0 {
		creator.objects[n-1].threads = append(creator.objects[n-1].threads, child)
	}
}

// ThreadName implements backend.Sink.
func (r *Recorder) ThreadName(at backend.At, name string) {
	if _, t := r.known(at); t != nil && name != "" && t.name != name {
		t.name = name
		r.emit(&trace.ThreadName{At: r.at(at), Name: name})
	}
}

// ThreadExit implements backend.Sink.
func (r *Recorder) ThreadExit(at backend.At, killed bool) {
	p, t := r.known(at)
	if t == nil {
		return
	}
	if !killed {
		p.endThreadDestructor(at, t)
	}
	delete(p.threads, at.TID)
	delete(p.sampling.tearing, t)
	r.Counts.LiveThreads.Add(-1)
	r.emit(&trace.ThreadExit{At: r.at(at), Killed: killed})
}

// State implements backend.Sink.
func (r *Recorder) State(at backend.At, state trace.State, futex uint64) {
	if p, t := r.known(at); t != nil {
		t.resting = state == trace.Blocked && at.Time > p.sampling.next+int64(longestPeriod)
		r.emit(&trace.StateChange{At: r.at(at), State: state, Futex: p.space.Pointer(futex)})
	}
}

// Totals implements backend.Sink.
func (r *Recorder) Totals(at backend.At, spent [4]time.Duration, now trace.State) {
	if _, t := r.known(at); t != nil {
		t.resting = false
		r.emit(&trace.StateTotals{
			At: r.at(at), Since: r.elapsed(at.Time - int64(spent[0]+spent[1]+spent[2]+spent[3])), State: now,
			OnCPU: spent[trace.OnCPU], Runnable: spent[trace.Runnable], Blocked: spent[trace.Blocked], Stopped: spent[trace.Stopped],
		})
	}
}

func (p *process) threadCreate(t *thread, hit *backend.Hit) {
	event := &trace.ThreadCreate{Routine: p.space.Function(hit.Values[0]), Detached: hit.Values[1] == 1, Stack: p.stack(hit)}
	t.creating, t.starting = event, p.starting(hit)
	p.space.NameRustBody(event, hit.Values[2:4])
	for _, addr := range hit.Values[2:5] {
		if im := p.space.Loaded(addr); im != nil && !im.Module.System && im.Executable(addr) {
			body := p.space.Function(addr)
			p.later(func() {
				if isTrampoline(event.Routine) {
					event.Body = body
				}
			})
			break
		}
	}
}

// trampolines are the start routines by which libstdc++, libc++ and Boost call a thread's function.
var trampolines = []string{"execute_native_thread_routine", "__thread_proxy", "::thread_proxy"}

func isTrampoline(routine *trace.Location) bool {
	if routine == nil || routine.Module == nil {
		return false
	}
	if n := len(routine.Frames); n > 0 {
		for _, name := range trampolines {
			if strings.Contains(routine.Frames[n-1].Function, name) {
				return true
			}
		}
	}
	return routine.Module.System
}

func (p *process) threadCreateReturn(t *thread, hit *backend.Hit) {
	errno := int(int32(hit.Values[0]))
	if errno == 0 {
		return
	}
	event := &trace.ThreadCreateFailed{At: p.at(hit.At), Errno: errno}
	if t.creating != nil {
		event.Routine, event.Stack = t.creating.Routine, t.creating.Stack
	}
	t.creating, t.starting = nil, nil
	p.emit(event)
}
