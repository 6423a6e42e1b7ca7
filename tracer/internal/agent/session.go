package agent

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/backend"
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
	client   *client
	signals  *signals
	backend  backend.Backend
	recorder *record.Recorder
	// stopped reports that job control has stopped the command.
	stopped  atomic.Bool
	activity atomic.Value
	// finishing reports that the back end has let go.
	finishing atomic.Bool
}

func (s *session) record(output *os.File) Done {
	fds := inherited()
	if s.Verb != Run {
		if err := tracee.Check(s.PID); err != nil {
			return Done{Error: err.Error()}
		}
	}
	config := record.Config{
		Output: output, Begin: s.begin(), Environment: s.environment(), Shake: s.Shake, ShutdownFuncs: s.ShutdownFuncs,
		Observation: s.Observation,
		Binaries:    record.NewBinaries(symbolize.Options{Debuginfod: s.Debuginfod, Progress: func(text string) { s.activity.Store(text) }}),
	}
	var err error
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
	s.client.tell(Update{Started: s.PID, Breakpoints: config.Placer != nil && config.Begin.Backend == "ptrace"})
	defer s.reportProgress()()

	if s.Verb != Snapshot {
		abandoned := s.follow()
		s.mirrorStop(false) // A stopped command can be killed.
		err = s.backend.Detach()
		if abandoned {
			s.recorder.Note("ortrace itself was killed, and let go of the program", false)
		}
	}
	s.finishing.Store(true)
	outcome, failed := s.recorder.Finish()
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
	switch {
	case s.Verb == Run:
		c, streams := s.Command, []*os.File{os.Stdin, os.Stdout, os.Stderr}
		for fd, closed := range c.Closed {
			if closed {
				streams[fd] = nil
			}
		}
		s.PID, err = s.backend.Launch(&backend.Command{
			Path: c.Path, Args: c.Args, Env: c.Env, Dir: c.Dir, User: c.User, Signals: c.Signals,
			Stdin: streams[0], Stdout: streams[1], Stderr: streams[2], Stopped: s.mirrorStop,
		}, s.recorder)
		return err
	case s.Verb == Snapshot && backendName == "ptrace":
		return ptrace.Snapshot(s.PID, s.recorder)
	}
	if err := s.backend.Attach(s.PID, s.recorder); err != nil || s.Verb == Attach {
		return err
	}
	s.backend.Capture(trace.CaptureRequest)
	return s.backend.Detach()
}

// follow returns when the target has ended or is to be let go, and reports whether that is because the client died.
func (s *session) follow() (abandoned bool) {
	var timeout <-chan time.Time
	if s.Timeout > 0 {
		timeout = time.After(s.Timeout)
	}
	var excused time.Duration
	for {
		select {
		case <-s.backend.Done():
			return false
		case <-timeout:
			if held := time.Duration(s.recorder.Counts.Held.Load()); held > excused {
				timeout, excused = time.After(held-excused), held
				continue
			}
			s.recorder.TimedOut()
			s.backend.Kill(trace.CaptureTimeout)
			return false
		case o, alive := <-s.client.orders:
			switch {
			case !alive:
				return true
			case o.Signal != 0:
				s.pass(o.Signal, o.From)
				continue
			case s.Verb == Run:
				s.backend.Kill(trace.CaptureInterrupt)
			default:
				s.backend.Capture(trace.CaptureRequest)
			}
			return false
		}
	}
}

// reportProgress sends the running totals until the function that it returns is called.
func (s *session) reportProgress() (stop func()) {
	tick, over := time.NewTicker(progressEvery), make(chan struct{})
	go func() {
		for c := &s.recorder.Counts; ; {
			select {
			case <-over:
				return
			case <-tick.C:
			}
			activity, _ := s.activity.Load().(string)
			s.client.tell(Update{Progress: Progress{
				Processes: int(c.Processes.Load()), Threads: int(c.Threads.Load()), LiveThreads: int(c.LiveThreads.Load()),
				Destructors: int(c.Destructors.Load()), LostEvents: int(c.Lost.Load()), Activity: activity, Finishing: s.finishing.Load(),
			}})
		}
	}()
	return func() { tick.Stop(); close(over) }
}

// environment returns that of the command, or of the process that is looked at.
func (s *session) environment() []string {
	if s.Verb == Run {
		return s.Command.Env
	}
	return record.Environment(s.PID)
}

func (s *session) begin() trace.Begin {
	begin := trace.Begin{Verb: s.Verb, Command: s.Command.Args, Dir: s.Command.Dir}
	if s.Verb != Run {
		begin.Command = record.Command(s.PID)
	} else if begin.Dir == "" {
		begin.Dir, _ = os.Getwd()
	}
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		begin.Kernel = unix.ByteSliceToString(name.Release[:])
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
