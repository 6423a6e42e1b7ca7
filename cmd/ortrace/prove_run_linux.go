//go:build amd64 || arm64

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer"
	"github.com/ortrace/ortrace/tracer/analysis/diagnose"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

const proveUsage = "run the command again, up to 5 times, to see who freed or overwrote what it fails on; " +
	"the output and status are the first run's"

// starter makes one run of the verb's command.
type starter = func(tracer.Options) (tracer.Result, error)

// prover turns the runs that --prove makes into one, as far as the rest of the verb can tell.
type prover struct {
	*runVerb
	start starter
	// firsts counts the first runs, of which --repeat makes several.
	firsts int
}

func (r *runVerb) proving(start starter) starter { return (&prover{runVerb: r, start: start}).prove }

func (p *prover) prove(opts tracer.Options) (tracer.Result, error) {
	p.firsts++
	first, err := p.attempt(opts, 1)
	if first.trace != nil {
		defer first.trace.close()
	}
	if err != nil {
		return first.Result, err
	}
	q := &inquiry{first: first}
	var obstacle error
	q.rerun = func(how plan) *attempt {
		var a *attempt
		if len(p.interrupted) == 0 {
			a, obstacle = p.rerun(opts, how, len(q.reruns)+2)
		}
		return a
	}
	c := conclusion{kept: first}
	goesOn := !first.failed() && p.firsts < p.repeat
	if !goesOn && !first.settled() {
		c = q.conclude(plan{shake: p.command.Shake, timeout: p.rerunTimeout(first)})
	}
	for _, a := range q.reruns {
		defer a.trace.close()
	}
	if obstacle != nil {
		c.remark = fmt.Sprintf("run %d could not be made: %v", len(q.reruns)+2, obstacle)
	}
	opts.Progress(tracer.Progress{Finishing: true})
	if err := deliver(c.kept, opts.Output, q.remarks(c), first.Outcome); err != nil {
		return first.Result, fmt.Errorf("cannot write the trace: %w", err)
	}
	opts.Finished(first.Result)
	return first.Result, nil
}

// rerunTimeout gives a rerun a limit even if the command has none, since freed memory that it survived may now hang it.
func (p *prover) rerunTimeout(first *attempt) time.Duration {
	if first.Outcome.Kind == trace.OutcomeTimeout {
		return p.command.Timeout * 3 / 2
	}
	return 10*first.timeline.End + 10*time.Second
}

// attempt makes a run and reads its trace. The first goes straight to its file, where it stays if ortrace is killed.
func (p *prover) attempt(opts tracer.Options, number int) (a *attempt, err error) {
	a = &attempt{number: number}
	if file, ok := opts.Output.(*os.File); ok && number == 1 {
		a.trace = &spool{File: file, borrowed: true}
	} else if a.trace, err = newSpool(); err != nil {
		return a, err
	}
	progress := opts.Progress
	opts.Output, opts.Finished = a.trace.File, nil
	opts.Progress = func(now tracer.Progress) {
		now.Finishing = false
		if number > 1 {
			now.Activity = fmt.Sprintf("run %d, observing memory", number)
		}
		progress(now)
	}
	if a.Result, err = p.start(opts); err != nil {
		return a, err
	}
	if a.timeline, a.findings, err = loadTrace(a.trace.path(), true); err == nil {
		a.failures = diagnose.Failures(a.timeline)
	}
	return a, err
}

// rerun makes an observing run, which nobody sees or hears. It returns nil if that failed or was interrupted.
func (p *prover) rerun(opts tracer.Options, how plan, number int) (*attempt, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	defer func(usual tracer.Command) { p.command = usual }(p.command)
	c := &p.command
	c.Observe, c.Shake, c.Timeout = &how.Observation, how.shake, how.timeout
	c.Stdout, c.Stderr, c.JobControl = null, null, false
	if offset, err := os.Stdin.Seek(0, io.SeekCurrent); err == nil && stdinIsFile() {
		defer os.Stdin.Seek(offset, io.SeekStart) //nolint:errcheck // It has just been sought.
	} else {
		c.Stdin = null
	}
	// A crash that ortrace brings about is nothing for a crash reporter.
	var core unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_CORE, &core) == nil &&
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{Max: core.Max}) == nil {
		defer unix.Setrlimit(unix.RLIMIT_CORE, &core) //nolint:errcheck // A soft limit can always go back up.
	}
	opts.Started = nil
	a, err := p.attempt(opts, number)
	a.plan = how
	if err == nil && len(p.interrupted) == 0 {
		return a, nil
	}
	if a.trace != nil {
		a.trace.close()
	}
	return nil, err
}

func stdinIsFile() bool {
	info, err := os.Stdin.Stat()
	return err == nil && info.Mode().IsRegular()
}

// remarks returns the events that tell a trace's reader of the reruns.
func (q *inquiry) remarks(c conclusion) (events []trace.Event) {
	if runs := len(q.reruns) + 1; runs > 1 {
		events = append(events,
			&trace.Rerun{Run: c.kept.number, Runs: runs, First: q.first.Outcome, Failed: q.first.failed(), Account: c.account},
			&trace.Note{Text: fmt.Sprintf("--prove took %d runs, and this trace is of run %d. The reruns had %s", runs,
				c.kept.number, q.changes())})
	}
	if c.remark != "" {
		events = append(events, &trace.Note{Text: "--prove: " + c.remark})
	}
	if c.kept != q.first {
		return events
	}
	var told []string
	for _, a := range q.reruns {
		for _, gap := range a.timeline.Gaps {
			if gap.Kind == trace.GapMemory && !slices.Contains(told, gap.Text) {
				told, events = append(told, gap.Text), append(events, &trace.Gap{Kind: gap.Kind, Text: gap.Text})
			}
		}
	}
	return events
}

// changes lists what was different in the reruns.
func (q *inquiry) changes() string {
	changes := []string{"fixed addresses"}
	had := func(change string, in func(plan) bool) {
		if slices.ContainsFunc(q.reruns, func(a *attempt) bool { return in(a.plan) }) {
			changes = append(changes, change)
		}
	}
	had("a library preloaded that holds freed blocks back", func(p plan) bool { return p.Frees != tracer.FreesSanitized })
	had("ASan's slow unwinder", func(p plan) bool { return p.Frees == tracer.FreesSanitized })
	had("hardware watchpoints", func(p plan) bool { return len(p.Cells) > 0 || p.Notice != 0 })
	had("LD_BIND_NOW", func(p plan) bool { return p.Notice != 0 })
	had("shaking", func(p plan) bool { return p.shake })
	had("no input", func(plan) bool { return !stdinIsFile() })
	return strings.Join(changes, ", ") + " and their output discarded"
}

// deliver writes an attempt's trace to its destination, with remarks at its start and an outcome at its end.
func deliver(a *attempt, to io.Writer, remarks []trace.Event, outcome trace.Outcome) error {
	if a.trace.borrowed && len(remarks) == 0 {
		return nil
	}
	// The destination may be the very file that is read.
	whole, err := newSpool()
	if err != nil {
		return err
	}
	defer whole.close()
	if err := annotate(a.trace.path(), whole.File, remarks, outcome); err != nil {
		return err
	}
	if file, ok := to.(*os.File); ok {
		_, err := file.Seek(0, io.SeekStart)
		if err = errors.Join(err, file.Truncate(0)); err != nil {
			return err
		}
	}
	if _, err := whole.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err = io.Copy(to, whole.File)
	return err
}

func annotate(path string, to io.Writer, remarks []trace.Event, outcome trace.Outcome) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	reader, err := trace.NewReader(file)
	if err != nil {
		return err
	}
	writer := trace.NewWriter(to)
	for {
		event, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return writer.Close()
		} else if err != nil {
			return err
		}
		batch := []trace.Event{event}
		switch e := event.(type) {
		case *trace.Begin:
			batch = append(batch, remarks...)
		case *trace.End:
			e.Outcome = outcome
		}
		for _, event := range batch {
			if err := writer.Write(event); err != nil {
				return err
			}
		}
	}
}

// spool is a file that holds a trace for a while. It has no name, unless it is borrowed.
type spool struct {
	*os.File
	borrowed bool
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "ortrace-")
	if err != nil {
		return nil, err
	}
	return &spool{File: file}, os.Remove(file.Name())
}

func (s *spool) path() string { return fmt.Sprintf("/proc/self/fd/%d", s.Fd()) }

func (s *spool) close() {
	if !s.borrowed {
		s.Close()
	}
}
