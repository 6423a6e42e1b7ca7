package agent

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/bounded"
	"github.com/ortrace/ortrace/tracer/internal/ptrace"
	"github.com/ortrace/ortrace/tracer/internal/record"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

const progressEvery = 250 * time.Millisecond

// session is one trace in the making.
type session struct {
	Request
	// pid is the command's, or the oldest of the target's.
	pid      int
	target   *target
	client   *client
	signals  *signals
	backend  backend.Backend
	recorder *record.Recorder
	// stopped reports that job control has stopped the command.
	stopped  atomic.Bool
	activity atomic.Value
	// finishing reports that the back end has let go.
	finishing atomic.Bool
	timedOut  bool
}

func (s *session) record(output *os.File) Done {
	fds := inherited()
	var err error
	if s.Verb != Run {
		if s.target, err = findTarget(s.Target, s.client.pid); err != nil {
			return Done{Error: err.Error()}
		}
		s.pid = s.target.roots[0]
	}
	var writer record.Writer = trace.NewWriter(output)
	if s.MaxSize != 0 {
		if writer, err = bounded.New(output, s.MaxSize); err != nil {
			return Done{Error: writeError(err).Error()}
		}
	}
	config := record.Config{
		Output: writer, Begin: s.begin(), Environment: s.environment(), Shake: s.Shake, ShutdownFuncs: s.ShutdownFuncs,
		Observation: s.Observation,
		SampleRate:  s.SampleRate,
		Binaries:    record.NewBinaries(symbolize.Options{Debuginfod: s.Debuginfod, Progress: func(text string) { s.activity.Store(text) }}),
	}
	if s.backend, config.Begin.Backend, config.Begin.Reason, err = choose(&s.Request); err != nil {
		return Done{Error: err.Error()}
	}
	if s.Verb != Snapshot {
		config.Placer = s.backend
	}
	s.recorder = record.New(config)
	if err := s.start(config.Begin.Backend); err != nil {
		done := Done{Error: err.Error()}
		var failed *tracee.ExecError
		if errors.As(err, &failed) {
			errors.As(failed, &done.Exec)
		}
		return done
	}
	s.signals.forget()
	dropInherited(fds)
	started := Update{Started: s.pid, Progress: s.progress()}
	if config.Placer != nil && config.Begin.Backend == "ptrace" {
		started.Breakpoints = append(survivors(s.backend.Roster()), s.pid)
	}
	s.client.tell(started)
	defer s.reportProgress()()

	if s.Verb != Snapshot {
		go s.backend.Sample(s.recorder)
		note := s.follow()
		s.mirrorStop(false) // A stopped command can be killed.
		err = s.backend.Detach()
		s.recorder.Note(note, false)
	}
	s.finishing.Store(true)
	outcome, failed := s.recorder.Finish()
	if s.timedOut && s.WaitAll {
		outcome = trace.Outcome{Kind: trace.OutcomeTimeout} // The command itself may have ended long ago.
	}
	if failed != nil {
		err = writeError(failed)
	}
	if err != nil {
		return Done{Outcome: outcome, Error: err.Error()}
	}
	return Done{Outcome: outcome}
}

func writeError(err error) error {
	var errno syscall.Errno
	if errors.As(err, &errno) {
		err = errno
	}
	return fmt.Errorf("cannot write the trace: %w", err)
}

func (s *session) start(backendName string) (err error) {
	if s.Verb == Run {
		c, streams := s.Command, []*os.File{os.Stdin, os.Stdout, os.Stderr}
		for fd, closed := range c.Closed {
			if closed {
				streams[fd] = nil
			}
		}
		s.pid, err = s.backend.Launch(&backend.Command{
			Path: c.Path, Args: c.Args, Env: c.Env, Dir: c.Dir, User: c.User, Signals: c.Signals,
			Stdin: streams[0], Stdout: streams[1], Stderr: streams[2], Stopped: s.mirrorStop,
		}, s.recorder)
		return err
	}
	s.target.roster, s.target.recorder = s.backend.Roster(), s.recorder
	if s.Verb == Snapshot && backendName == "ptrace" {
		s.target.join = func(pid int) error { return ptrace.Snapshot(pid, s.recorder) }
		return s.target.joinAll()
	}
	s.target.join = func(pid int) error { return s.backend.Attach(pid, s.recorder) }
	switch err := s.target.joinAll(); {
	case err != nil:
		return errors.Join(err, s.backend.Detach())
	case s.Verb == Attach:
		return nil
	}
	s.backend.Capture(trace.CaptureRequest)
	return s.backend.Detach()
}

// over reports whether every process that the trace waits for has ended.
func (s *session) over() bool {
	roster := s.backend.Roster()
	switch {
	case s.WaitAll || s.Target.Cgroup != "":
		return roster.Empty()
	case s.Verb == Run:
		return true
	}
	return !slices.ContainsFunc(s.target.roots, roster.Has)
}

// follow returns when the target has ended or is to be let go, with a note if that leaves something unseen.
func (s *session) follow() (note string) {
	var timeout, rescan <-chan time.Time
	if s.Target.Cgroup != "" {
		rescan = time.Tick(rescanEvery)
	}
	ended := s.backend.Roster().Ended()
	if s.Verb == Run && !s.WaitAll {
		ended = s.backend.Done() // A build need not wake this goroutine for each of its processes.
	}
	if s.Timeout > 0 {
		timeout = time.After(s.Timeout)
	}
	var excused time.Duration
	for {
		select {
		case <-ended:
			if s.over() {
				return describeSurvivors(survivors(s.backend.Roster()))
			}
		case <-rescan:
			// What is in the group after all these have ended is the service's next start.
			if !s.over() {
				s.target.rescan()
			}
		case <-timeout:
			if held := time.Duration(s.recorder.Counts.Held.Load()); held > excused {
				timeout, excused = time.After(held-excused), held
				continue
			}
			s.recorder.TimedOut()
			s.backend.Kill(trace.CaptureTimeout)
			s.timedOut = true
			return ""
		case o, alive := <-s.client.orders:
			switch {
			case !alive:
				return "ortrace itself was killed, and let go of the program"
			case o.Checkpoint:
				s.backend.Capture(trace.CaptureRequest)
				s.recorder.Flush()
				s.client.tell(Update{Checkpointed: true})
				continue
			case o.Signal != 0:
				s.pass(o.Signal, o.From)
				continue
			case s.Verb == Run:
				s.backend.Kill(trace.CaptureInterrupt)
			default:
				s.backend.Capture(trace.CaptureRequest)
			}
			return ""
		}
	}
}

// reportProgress sends the running totals until the function that it returns is called.
func (s *session) reportProgress() (stop func()) {
	tick, over := time.NewTicker(progressEvery), make(chan struct{})
	go func() {
		for {
			select {
			case <-over:
				return
			case <-tick.C:
			}
			s.client.tell(Update{Progress: s.progress()})
		}
	}()
	return func() { tick.Stop(); close(over) }
}

func (s *session) progress() Progress {
	c := &s.recorder.Counts
	activity, _ := s.activity.Load().(string)
	return Progress{
		Processes: int(c.Processes.Load()), Threads: int(c.Threads.Load()), LiveThreads: int(c.LiveThreads.Load()),
		Destructors: int(c.Destructors.Load()), LostEvents: int(c.Lost.Load()),
		Activity: activity, Finishing: s.finishing.Load(),
	}
}

// environment returns that of the command, or of the process that is looked at.
func (s *session) environment() []string {
	if s.Verb == Run {
		return s.Command.Env
	}
	return record.Environment(s.pid)
}

func (s *session) begin() trace.Begin {
	begin := trace.Begin{Verb: s.Verb, Command: s.Command.Args, Dir: s.Command.Dir}
	if s.Verb != Run {
		begin.Command = record.Command(s.pid)
	} else if begin.Dir == "" {
		begin.Dir, _ = os.Getwd()
	}
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		begin.Kernel = unix.ByteSliceToString(name.Release[:])
		begin.Host = unix.ByteSliceToString(name.Nodename[:])
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/ortrace/ortrace" {
				begin.Version = module.Version
			}
		}
	}
	return begin
}
