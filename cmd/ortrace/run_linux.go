//go:build amd64 || arm64

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/ortrace/ortrace/tracer"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/spf13/cobra"
)

type runVerb struct {
	tracing
	command tracer.Command
	repeat  int
	user    string
	proves  bool
	reraise bool
	// interrupted holds a signal once ortrace has been asked to end, after which it starts no other run.
	interrupted chan os.Signal
	// last is how the latest run ended.
	last tracer.Result
}

func newRunCommand() *cobra.Command {
	var r runVerb
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND...",
		Short: "Trace a command and its children",
		Long: `Run traces a command and its children, and prints a report on standard error.

It exits with the command's status, or 128+N for signal N. Its own statuses are
123 (the command passed, but a finding reached --fail-on), 124 (time-out),
125 (ortrace failed), 126 (not executable) and 127 (not found).`,
		Example: `  ortrace run -- ./server --port 8080
  ortrace run --timeout 10m --fail-on error -- ctest -j2
  ortrace run --shake --repeat 20 -- ./flaky_test`,
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	r.addFlags(cmd)
	flags.DurationVar(&r.command.Timeout, "timeout", 0, "after this `time`, capture every process and kill it")
	flags.IntVar(&r.repeat, "repeat", 1, "run up to `N` times, and stop at the first failure")
	flags.BoolVar(&r.command.Shake, "shake", false, "hold threads that tear down, to make rare races happen")
	flags.BoolVar(&r.reraise, "reraise", false, "if a signal kills the command, die of that signal too")
	flags.BoolVar(&r.proves, "prove", false, proveUsage)
	flags.StringVar(&r.user, "user", "", "run the command as this `user` (needs root)")
	cmd.MarkFlagsMutuallyExclusive("prove", "max-size")
	return cmd
}

func (r *runVerb) run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 0:
		return errors.New("run needs a command, as in: ortrace run -- ./program")
	case r.repeat < 1:
		return fmt.Errorf("--repeat takes a count of 1 or more, not %d", r.repeat)
	case r.command.Timeout < 0:
		return fmt.Errorf("--timeout cannot be negative: %v", r.command.Timeout)
	}
	if err := r.prepare(); err != nil {
		return err
	}
	if r.user != "" {
		if err := runAs(&r.command, r.user); err != nil {
			return err
		}
	}
	r.command.Args, r.command.JobControl = args, true
	start := r.starter(ctx)
	if r.proves {
		start = r.proving(start)
	}

	for n, status := 1, -1; ; n++ {
		err := r.record(args[0], start, func(rec *recording) error {
			passed := commandStatus(rec.Outcome) == 0
			if passed && !reaches(rec.findings, trace.SeverityError) && n < r.repeat && len(r.interrupted) == 0 {
				if rec.path != "" && r.output == "" {
					return os.Remove(rec.path)
				}
				return nil
			}
			status = commandStatus(rec.Outcome)
			if passed {
				status = r.status(rec.timeline, rec.findings)
			}
			if r.repeat > 1 && !r.quiet {
				fmt.Fprintf(os.Stderr, "ortrace: run %d of %d\n", n, r.repeat)
			}
			return r.present(rec, os.Stderr)
		})
		if err != nil {
			return explainStart(err)
		}
		if status >= 0 {
			r.passOnSignal()
			return exitWith(status)
		}
	}
}

// starter returns the function that makes one run.
func (r *runVerb) starter(ctx context.Context) func(tracer.Options) (tracer.Result, error) {
	passed := make(chan os.Signal, 16)
	r.command.Signals, r.interrupted = passed, make(chan os.Signal, 1)
	interrupts := []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // As it is under nohup.
		interrupts = append(interrupts, syscall.SIGHUP)
	}
	// A closed standard error costs the report, and not the command's status.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	input, unseekable := os.Stdin.Seek(0, io.SeekCurrent)
	return func(opts tracer.Options) (tracer.Result, error) {
		signal.Notify(r.interrupted, interrupts...)
		signal.Notify(passed, passedSignals()...)
		if unseekable == nil {
			_, _ = os.Stdin.Seek(input, io.SeekStart) // Each run reads the same input.
		}
		defer reapOrphans()()
		result, err := tracer.Run(ctx, r.command, opts)
		r.last = result
		if err == nil || result.PID != 0 {
			return result, err
		}
		// A signal to the whole group can end the agent or the command while they start. Stop waits for its delivery.
		signal.Stop(r.interrupted)
		if len(r.interrupted) > 0 {
			err = exitWith(statusSignal + int((<-r.interrupted).(syscall.Signal)))
		}
		return result, err
	}
}

// passedSignals returns the signals that are meant for the command, if they come to ortrace.
// Go's runtime drops the others, or stops on them, and none ends ortrace.
func passedSignals() []os.Signal {
	return []os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGALRM, syscall.SIGABRT, syscall.SIGILL, syscall.SIGTRAP,
		syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGSTKFLT, syscall.SIGSYS,
	}
}

// passOnSignal has ortrace die as the command did, where a status would not do.
// A shell leaves a loop at Ctrl-C only if what it waits for dies of it.
func (r *runVerb) passOnSignal() {
	if r.last.Outcome.Kind != trace.OutcomeSignal {
		return
	}
	fatal := syscall.Signal(r.last.Outcome.Signal)
	if r.reraise || fatal == syscall.SIGINT && r.last.Interrupted {
		dieOf(fatal)
	}
}

func commandStatus(outcome trace.Outcome) int {
	switch outcome.Kind {
	case trace.OutcomeExit:
		return outcome.Code
	case trace.OutcomeSignal:
		return statusSignal + outcome.Signal
	case trace.OutcomeTimeout:
		return statusTimeout
	}
	return statusFailure
}

// explainStart gives a command that could not be started a remedy, and the status that a shell would.
func explainStart(err error) error {
	var failed *exec.Error
	if !errors.As(err, &failed) {
		return err
	}
	status, problem := statusNotExecutable, failed.Err.Error()
	info, missing := os.Stat(failed.Name)
	switch {
	case errors.Is(err, exec.ErrNotFound) && missing == nil && !info.IsDir():
		status, problem = statusNotFound, "command not found; to run the file in this directory, write ./"+failed.Name
	case errors.Is(err, exec.ErrNotFound):
		status, problem = statusNotFound, "command not found; check the name and PATH"
	case errors.Is(err, fs.ErrNotExist) && missing == nil:
		status, problem = statusNotFound, "its interpreter or dynamic loader is missing; check its #! line or its architecture"
	case errors.Is(err, fs.ErrNotExist):
		status, problem = statusNotFound, "no such file; check the path"
	case missing == nil && info.IsDir():
		problem = "is a directory; name a program"
	case errors.Is(err, fs.ErrPermission):
		problem = "permission denied; make it executable with chmod +x"
	case errors.Is(err, syscall.ENOEXEC):
		problem = "not a program for this machine; a script needs a #! line"
	}
	return exitError{status, fmt.Errorf("%s: %s", failed.Name, problem)}
}
