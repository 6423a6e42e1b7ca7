// Package record turns what a back end sees into the events of a trace. It is
// the one place that knows what a probe's hit means.
package record

import (
	"fmt"
	"os"
	"path"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/internal/secret"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Config is what a Recorder needs.
type Config struct {
	Output Writer
	Begin  trace.Begin
	// Environment is that of the command in Begin, and tells which of its arguments are secrets.
	Environment []string
	// Placer is nil for a snapshot, which places no probes.
	Placer backend.Placer
	// Binaries is closed with the trace.
	Binaries *Binaries
	// Shake asks the back end to hold threads that tear down.
	Shake bool
	// ShutdownFuncs names functions whose calls are to be recorded as shutdown calls.
	ShutdownFuncs []string
	// SampleRate, if set, is how many times a second stacks are sampled outside teardown.
	SampleRate int
	// Observation is set for a run whose memory is watched. Placer is then a backend.CellWatcher.
	Observation *Observation
}

// Counts are running counts, which any goroutine may read.
type Counts struct {
	Processes, LiveThreads, Threads, Destructors, Lost atomic.Int64
	// Held is the time, in nanoseconds, for which shaking has held threads.
	Held atomic.Int64
}

// Recorder is the backend.Sink that writes a trace.
type Recorder struct {
	Counts Counts

	out      *output
	start    int64
	placer   backend.Placer
	shaker   *shaker
	sampler  sampler
	binaries *Binaries
	probes   map[*symbolize.Binary]*probe.Set
	vdsos    map[int]*symbolize.Binary // by word size
	roots    map[rootID]*os.File
	notes    map[string]bool
	secrets  secret.Keeper
	frames   []unwind.Frame
	// released is when files were last released.
	released int64
	// shutdownFuncs are the functions that the user has named, of which foundFuncs have been met.
	shutdownFuncs []string
	foundFuncs    map[string]bool
	observation   *Observation

	processes map[int]*process
	root      int
	// sighted reports that a probe has fired.
	sighted  bool
	outcome  trace.Outcome
	timedOut atomic.Bool
}

// New starts a trace.
func New(config Config) *Recorder {
	r := &Recorder{
		out:       newOutput(config.Output),
		start:     backend.Now(),
		placer:    config.Placer,
		sampler:   newSampler(config.SampleRate),
		binaries:  config.Binaries,
		probes:    map[*symbolize.Binary]*probe.Set{},
		vdsos:     map[int]*symbolize.Binary{},
		roots:     map[rootID]*os.File{},
		notes:     map[string]bool{},
		processes: map[int]*process{},

		shutdownFuncs: config.ShutdownFuncs,
		foundFuncs:    map[string]bool{},
		observation:   config.Observation,
	}
	if config.Shake {
		r.shaker = &shaker{budget: shakeBudget, held: &r.Counts.Held}
	}
	config.Begin.UnixNano = time.Now().UnixNano()
	r.secrets.Learn(append(os.Environ(), config.Environment...))
	config.Begin.Command = r.secrets.Command(config.Begin.Command)
	r.emit(&config.Begin)
	r.out.hurry()
	return r
}

// TimedOut says that ortrace is about to capture and kill the processes that are
// left, so that their deaths are recorded as a time-out and not as a crash.
func (r *Recorder) TimedOut() { r.timedOut.Store(true) }

// Flush returns once the events so far are in the output. Any goroutine may call it, until Finish.
func (r *Recorder) Flush() { r.out.flush() }

// Finish ends the trace once the back end has detached, and returns the root command's outcome.
func (r *Recorder) Finish() (trace.Outcome, error) {
	close(r.sampler.over)
	now := backend.Now()
	for _, pid := range sortedKeys(r.processes) {
		r.endProcess(backend.At{Time: now, PID: pid, TID: pid}, trace.Outcome{Kind: trace.OutcomeDetached})
	}
	r.reportUnfound(backend.At{Time: now})
	r.emit(&trace.End{At: r.at(backend.At{Time: now}), Outcome: r.outcome})
	err := r.out.close()
	r.binaries.Close()
	for _, root := range r.roots {
		root.Close()
	}
	return r.outcome, err
}

// Gap implements backend.Sink.
func (r *Recorder) Gap(at backend.At, kind trace.GapKind, since int64, lost int, text string) {
	r.Counts.Lost.Add(int64(lost))
	blind := kind == trace.GapProbe && r.isUnseen(at.PID)
	r.emit(&trace.Gap{At: r.at(at), Kind: kind, Since: r.elapsed(since), Lost: lost, Text: text, Blind: blind})
}

// Untraced records a process that should have been joined and was not. Any goroutine may call it.
func (r *Recorder) Untraced(pid int, text string) {
	at := r.at(backend.At{Time: backend.Now(), PID: pid})
	r.emit(&trace.Gap{At: at, Kind: trace.GapProbe, Since: at.Time, Text: text})
}

// isUnseen reports whether a process is the command, and no probe has fired yet.
func (r *Recorder) isUnseen(pid int) bool { return pid == r.root && !r.sighted }

// Note implements backend.Sink. A note is written once, however many processes it applies to.
func (r *Recorder) Note(text string, routine bool) {
	if text != "" && !r.notes[text] {
		r.notes[text] = true
		r.emit(&trace.Note{Text: text, Routine: routine})
	}
}

// contain is deferred by whatever reads the program's files or memory. A panic would end
// the ptracer, whose breakpoints would then kill the program. It costs one event instead.
func (r *Recorder) contain(at backend.At) {
	if cause := recover(); cause != nil {
		r.Gap(at, trace.GapLost, at.Time, 1, describePanic(cause))
	}
}

// describePanic names the cause and, for a bug report, the functions that it was raised in.
func describePanic(cause any) string {
	var pcs [5]uintptr
	text := fmt.Sprintf("a bug in ortrace cost part of the trace, please report it: %v", cause)
	// The callers left out are Callers, this function, the deferred one and panic itself.
	for frames, more := runtime.CallersFrames(pcs[:runtime.Callers(4, pcs[:])]), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		text += fmt.Sprintf(", in %s:%d", path.Base(frame.Function), frame.Line)
	}
	return text
}

func (r *Recorder) emit(event trace.Event) { r.out.add(entry{event: event}) }

func (r *Recorder) later(job func()) { r.out.add(entry{job: job}) }

func (r *Recorder) elapsed(t int64) time.Duration { return time.Duration(max(t-r.start, 0)) }

func (r *Recorder) at(at backend.At) trace.At {
	return trace.At{Time: r.elapsed(at.Time), PID: at.PID, TID: at.TID}
}
