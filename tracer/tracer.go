//go:build linux

// Package tracer records how the threads and processes of a program end.
//
// [Run] starts a command, [Attach] joins a running process and [Snapshot] takes
// one look at it. Each writes a trace that package trace reads.
//
// The tracing is done by an agent: a second copy of the calling program, which
// this package's init function takes over before main runs. The agent outlives
// a caller that is killed, removes its probes and finishes the trace. So a program
// that imports this package must be an executable, and its other init functions
// must be safe to run twice.
package tracer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/agent"
	"github.com/ortrace/ortrace/tracer/internal/bounded"
	"github.com/ortrace/ortrace/tracer/internal/record"
	"github.com/ortrace/ortrace/tracer/trace"
)

func init() { agent.TakeOver() }

// Backend is a way of tracing.
type Backend string

// The back ends. The zero value means Auto.
const (
	// Auto is EBPF where that is permitted and cheaper, and Ptrace elsewhere.
	Auto   Backend = "auto"
	EBPF   Backend = "ebpf"
	Ptrace Backend = "ptrace"
)

// MinSize is the least [Options.MaxSize].
const MinSize = bounded.MinSize

// MaxSampleRate bounds [Options.SampleRate].
const MaxSampleRate = 1000

// Options are common to every way of making a trace. The functions are
// optional, and are called on the goroutine that called Run, Attach or Snapshot.
type Options struct {
	// Output receives the trace. An *os.File is written even after the caller has been killed.
	Output  io.Writer
	Backend Backend
	// Debuginfod lists servers to ask for missing debug information.
	Debuginfod []string
	// ShutdownFuncs names the program's own shutdown functions. Those of its libraries are found without help.
	ShutdownFuncs []string
	// WaitAll has Run and Attach go on until every descendant has ended too, as a daemon does long after its command.
	WaitAll bool
	// MaxSize, if set, is the most bytes that the trace ever takes on disk, and at least [MinSize]. Old history
	// that is over makes room. Output has to be a regular *os.File, which is replaced by others of the same
	// name: open that name again to read the trace.
	MaxSize int64
	// Checkpoints has every process captured, and the trace so far written, for each value that it gives.
	// Checkpointed is then called, and tracing goes on.
	Checkpoints  <-chan os.Signal
	Checkpointed func()
	// SampleRate, up to [MaxSampleRate], is how many times a second stacks are sampled outside teardown.
	SampleRate int

	// Started is called once the process is being traced.
	Started func(pid int)
	// Progress is called just after Started, and then a few times a second.
	Progress func(Progress)
	// Finished is called once the trace is whole, before the kernel's resources
	// are freed, which takes seconds on older kernels.
	Finished func(Result)
}

// Progress is the running totals of a trace.
type Progress struct {
	Processes, Threads, LiveThreads, Destructors, LostEvents int
	// Activity describes slow work, such as a download. It is usually empty.
	Activity string
	// Finishing reports that no process is traced any more, and only the writing is left.
	Finishing bool
}

// Result is how a trace ended.
type Result struct {
	// PID is that of the command, or of the oldest process that was attached to.
	PID     int
	Outcome trace.Outcome
	// Interrupted reports a SIGINT to the whole process group of a Run, as from Ctrl-C.
	Interrupted bool
}

// Command is a program for [Run] to start. It inherits the signal mask and the
// ignored signals that the caller started with, and every descriptor that is not close-on-exec.
type Command struct {
	// Args holds the program, which is looked up in PATH, and its arguments.
	Args []string
	// Env and Dir default to the caller's.
	Env []string
	Dir string
	// Stdin, Stdout and Stderr default to the caller's.
	Stdin, Stdout, Stderr *os.File
	// User, if set, is who the command runs as.
	User *syscall.Credential

	// Timeout, if set, is when every process is captured and killed.
	Timeout time.Duration
	// Shake holds a thread that tears down while others run, which turns a rare race into a likely one. It uses Ptrace.
	Shake bool
	// Observe, if set, has the command's memory watched.
	Observe *Observation
	// Signals are passed to the command, unless it had them already as a member of the
	// caller's process group. Those that ask it to end capture every process first.
	Signals <-chan os.Signal
	// JobControl stops the calling process while the command is stopped, as a shell expects.
	JobControl bool
}

// Run traces a command and its descendants until the command ends. Descendants
// that outlive it are let go, unless Options.WaitAll is set. When ctx ends, every process is
// captured and killed.
//
// A command that cannot be started is reported as an [*exec.Error]. A command
// that fails or crashes is no error: see the Result. If the trace cannot be
// written, the command runs to its end and both a Result and an error are returned.
func Run(ctx context.Context, cmd Command, opts Options) (Result, error) {
	if len(cmd.Args) == 0 {
		return Result{}, errors.New("no command to run")
	}
	path := cmd.Args[0]
	if !strings.Contains(path, "/") {
		var err error
		if path, err = exec.LookPath(path); err != nil && !errors.Is(err, exec.ErrDot) {
			return Result{}, err
		}
	}
	if cmd.Env == nil {
		cmd.Env = os.Environ()
	}
	var observation *record.Observation
	if cmd.Observe != nil {
		undo, err := cmd.Observe.prepare(&cmd)
		if err != nil {
			return Result{}, err
		}
		defer undo()
		observation = cmd.Observe.request()
	}
	return opts.trace(ctx, agent.Job{
		Request: agent.Request{
			Verb: agent.Run, Timeout: cmd.Timeout, Shake: cmd.Shake, JobControl: cmd.JobControl, Observation: observation,
			Command: agent.Command{Path: path, Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, User: cmd.User},
		},
		Files:   [3]*os.File{cmd.Stdin, cmd.Stdout, cmd.Stderr},
		Signals: cmd.Signals,
	})
}

// Attach traces a running process and its descendants until it ends or ctx does.
// The end of ctx is no error: the processes are captured and left running.
func Attach(ctx context.Context, pid int, opts Options) (Result, error) {
	return Target{PIDs: []int{pid}}.Attach(ctx, opts)
}

// Snapshot records the stack of every thread of a process and its descendants, and what each waits for.
// It leaves them running.
func Snapshot(ctx context.Context, pid int, opts Options) (Result, error) {
	return Target{PIDs: []int{pid}}.Snapshot(ctx, opts)
}

// Target is some running processes. One that is named in PIDs and cannot be traced
// is an error, and so is the oldest of a control group. Any other costs a gap.
type Target struct {
	PIDs []int
	// Cgroup, in place of PIDs, is the directory of a control group or its name in /proc/PID/cgroup.
	// It stands for the processes in that group and below it, now and later.
	Cgroup string
	// NoChildren leaves out the descendants that PIDs already have. Later ones are followed all the same.
	NoChildren bool
}

// Attach is like [Attach]. It ends once all of PIDs have, or all that it has found in the control group.
func (t Target) Attach(ctx context.Context, opts Options) (Result, error) {
	return t.trace(ctx, agent.Attach, opts)
}

// Snapshot is like [Snapshot]. The processes are stopped one after another.
func (t Target) Snapshot(ctx context.Context, opts Options) (Result, error) {
	return t.trace(ctx, agent.Snapshot, opts)
}

func (t Target) trace(ctx context.Context, verb string, opts Options) (Result, error) {
	if (len(t.PIDs) == 0) == (t.Cgroup == "") {
		return Result{}, errors.New("a target is either process ids or a control group")
	}
	return opts.trace(ctx, agent.Job{Request: agent.Request{Verb: verb, Target: agent.Target(t)}})
}

func (o Options) trace(ctx context.Context, job agent.Job) (Result, error) {
	if o.Output == nil {
		return Result{}, errors.New("no output for the trace")
	}
	if o.SampleRate < 0 || o.SampleRate > MaxSampleRate {
		return Result{}, fmt.Errorf("the sample rate %d is not from 0 to %d a second", o.SampleRate, MaxSampleRate)
	}
	job.Output, job.Backend, job.Debuginfod = o.Output, string(o.Backend), o.Debuginfod
	job.ShutdownFuncs, job.WaitAll = o.ShutdownFuncs, o.WaitAll
	job.MaxSize, job.Checkpoints = o.MaxSize, o.Checkpoints
	job.SampleRate = o.SampleRate
	var result Result
	err := job.Do(ctx, func(update agent.Update) {
		switch {
		case update.Checkpointed:
			if o.Checkpointed != nil {
				o.Checkpointed()
			}
		case update.Started != 0:
			result.PID = update.Started
			if o.Started != nil {
				o.Started(result.PID)
			}
			fallthrough
		case update.Done == nil:
			if o.Progress != nil {
				o.Progress(Progress(update.Progress))
			}
		default:
			result.Outcome, result.Interrupted = update.Done.Outcome, update.Done.Interrupted
			if o.Finished != nil && update.Done.Error == "" {
				o.Finished(result)
			}
		}
	})
	return result, err
}
