//go:build amd64 || arm64

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ortrace/ortrace/tracer"
	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/otlp"
	"github.com/ortrace/ortrace/ui/profile"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/text"
	"github.com/spf13/cobra"
)

const (
	traceSuffix = ".ortrace"
	// grace is how long after the end of tracing Ctrl-C still cannot cost the report.
	// One request to end may come as two signals, as that of timeout(1) does.
	grace = 500 * time.Millisecond
)

func tracingCommands() []*cobra.Command {
	return []*cobra.Command{newRunCommand(), newAttachCommand(), newSnapshotCommand(), newDoctorCommand()}
}

// tracing is what the verbs that make a trace have in common.
type tracing struct {
	verdict
	output, backend string
	quiet, waitAll  bool
	shutdownFuncs   []string
	sampleRate      int
	maxSize         byteSize
	// sends asks for a sender, which prepare makes.
	sends  bool
	sender *otlp.Exporter
	// checkpoints, if set, asks for copies of the trace so far.
	checkpoints chan os.Signal
	line        statusLine
	// describe, if set, makes the status line.
	describe func(tracer.Progress) string
}

func (t *tracing) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&t.output, "output", "o", "", "write the trace to this `file` (default COMMAND-PID.ortrace)")
	cmd.Flags().StringVar(&t.backend, "backend", "auto", "trace with this back `end`: auto, ebpf or ptrace")
	cmd.Flags().BoolVarP(&t.quiet, "quiet", "q", false, "print no report")
	if cmd.Name() != "snapshot" {
		cmd.Flags().StringArrayVar(&t.shutdownFuncs, "shutdown-func", nil, "record the calls of the function with this `name` as shutdown calls; may be repeated")
		cmd.Flags().BoolVar(&t.waitAll, "wait-all", false, "go on until every descendant has ended too, such as a daemon")
		cmd.Flags().Var(&t.maxSize, "max-size", "drop old uneventful history to keep the trace within this `size`, such as 5MB")
		cmd.Flags().IntVar(&t.sampleRate, "sample", 0, "sample stacks at this rate in `Hz` outside teardown too")
		cmd.Flags().BoolVar(&t.sends, "otlp", false, "send the shutdowns and findings to OTEL_EXPORTER_OTLP_ENDPOINT")
	}
	backends := cobra.FixedCompletions([]string{"auto", "ebpf", "ptrace"}, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("backend", backends) // The flag exists.
	t.verdict.addFlags(cmd)
}

// prepare checks the flags and the variables, before anything is traced.
func (t *tracing) prepare() (err error) {
	if t.sends {
		t.sender, err = newSender()
	}
	return errors.Join(err, t.verdict.prepare())
}

// send comes last, and a collector that is down costs only a message.
func (t *tracing) send(rec *recording) {
	if t.sender == nil {
		return
	}
	if err := t.sender.Send(rec.timeline, rec.report); err != nil {
		say(fmt.Sprintf("%v; 'ortrace export --format otlp' can send the trace later", err))
	}
}

// recording is a finished trace with what it shows.
type recording struct {
	tracer.Result
	// path is empty for a trace that went to a pipe or a device.
	path     string
	timeline *timeline.Timeline
	report   *report.Report
	findings []trace.Finding
}

func defaultPath(name string, pid int) string {
	return fmt.Sprintf("%.50s-%d%s", strings.TrimLeft(filepath.Base(name), "-."), pid, traceSuffix)
}

// record makes one trace of the program name, and hands it to use as soon as it is whole.
func (t *tracing) record(name string, start func(tracer.Options) (tracer.Result, error), use func(*recording) error) error {
	if t.output == "-" {
		return errors.New("-o -: standard output is for the command or the report; name a file, a FIFO or /dev/fd/N")
	}
	pathFor := func(pid int) string { return cmp.Or(t.output, defaultPath(name, pid)) }
	out, err := createOutFile(pathFor(os.Getpid()))
	if err != nil {
		return err
	}
	defer out.close()
	out.replaced = t.maxSize != 0
	if out.replaced && out.stream != nil {
		return fmt.Errorf("--max-size needs a file that it can replace, which %s is not", t.output)
	}
	defer t.line.clear()
	interruptible := time.AfterFunc(math.MaxInt64, func() { signal.Reset(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM) })
	defer interruptible.Stop()
	finishing := sync.OnceFunc(func() { interruptible.Reset(grace) })
	var failed error
	result, err := start(tracer.Options{
		Output:        out.writer(),
		Backend:       tracer.Backend(t.backend),
		Debuginfod:    strings.Fields(os.Getenv("DEBUGINFOD_URLS")),
		ShutdownFuncs: t.shutdownFuncs,
		WaitAll:       t.waitAll,
		MaxSize:       int64(t.maxSize),
		Checkpoints:   t.checkpoints,
		Checkpointed:  func() { t.save(out, cmp.Or(out.path, defaultPath(name, os.Getpid()))) },
		SampleRate:    t.sampleRate,
		Started:       func(pid int) { failed = out.keep(pathFor(pid)) },
		Progress: func(p tracer.Progress) {
			if p.Finishing {
				finishing()
			}
			switch {
			case t.quiet:
			case t.describe != nil:
				t.line.show(t.describe(p))
			case p.Activity != "":
				t.line.show("ortrace: " + p.Activity)
			default:
				t.line.clear()
			}
		},
		Finished: func(result tracer.Result) {
			finishing()
			t.line.clear()
			tl, findings, err := loadTrace(out.content(), t.quiet)
			failed = errors.Join(failed, err)
			if failed != nil {
				return
			}
			rec := &recording{Result: result, path: out.path, timeline: tl}
			rec.report, rec.findings = t.judge(tl, findings)
			failed = use(rec)
		},
	})
	if err != nil && result.Outcome.Kind != trace.OutcomeUnknown {
		return fmt.Errorf("%w; the program %s", err, describe.Outcome(result.Outcome))
	}
	return errors.Join(err, failed)
}

// present prints the report and writes the profile beside the trace.
func (t *tracing) present(rec *recording, to *os.File) error {
	defer t.send(rec)
	var unwritten error
	write := func() error { return rec.report.Text(to, report.Options{Color: colorOn(to), Brief: true}) }
	if !t.quiet && to == os.Stdout {
		unwritten = toStdout(write)
	} else if !t.quiet {
		// A report that nobody reads must not change the command's status.
		_ = write()
	}
	t.tellGitHub(rec)
	if rec.path == "" {
		return unwritten
	}
	path := strings.TrimSuffix(rec.path, traceSuffix) + ".pb.gz"
	// The slow part comes first, so that Ctrl-C leaves no hidden file.
	var made bytes.Buffer
	if err := profile.Write(&made, rec.timeline, rec.findings); err != nil {
		return err
	}
	if !t.maxSize.leavesRoom(made.Len()) {
		say("the profile would not fit within --max-size; 'ortrace export --format pprof' writes it")
		return unwritten
	}
	if err := writeWhole(path, func(w io.Writer) error { _, err := made.WriteTo(w); return err }); err != nil {
		return fmt.Errorf("cannot write the profile %s: %w", path, err)
	}
	if !t.quiet {
		fmt.Fprintf(os.Stderr, "\nSee more: ortrace ui %s\n     or:  go tool pprof -http=: %s\n",
			text.Safe(describe.Command([]string{rec.path})), text.Safe(describe.Command([]string{path})))
	}
	return unwritten
}
