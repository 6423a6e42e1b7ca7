package service

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
)

const limit = 250_000

// recording is a churning program with ortrace attached to it.
type recording struct {
	t              *testing.T
	target, tracer *exec.Cmd
	input          io.WriteCloser
	said, remarks  *bufio.Reader
	dir, path      string
}

func start(t *testing.T, cmd *exec.Cmd, pipe func() (io.ReadCloser, error)) *bufio.Reader {
	t.Helper()
	out, err := pipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return bufio.NewReader(out)
}

func (r *recording) expect(from *bufio.Reader, prefix string) string {
	r.t.Helper()
	line, _ := from.ReadString('\n')
	if !strings.HasPrefix(line, prefix) {
		r.t.Fatalf("got %q, want %q", line, prefix)
	}
	return strings.TrimSpace(strings.TrimPrefix(line, prefix))
}

func record(t *testing.T, backend string) *recording {
	t.Helper()
	leaky := fixture.Build(t, "testdata/plugin.c", "-shared", "-fPIC")
	tidy := fixture.Build(t, "testdata/plugin.c", "-shared", "-fPIC", "-DTIDY")
	r := &recording{t: t, dir: fixture.Dir(t)}
	r.path = filepath.Join(r.dir, "server.ortrace")
	r.target = exec.CommandContext(t.Context(), fixture.Build(t, "testdata/churner.c"), leaky, tidy, "2000")
	r.target.Dir = fixture.Dir(t)
	r.input, _ = r.target.StdinPipe()
	r.said = start(t, r.target, r.target.StdoutPipe)
	r.expect(r.said, "ready")
	r.tracer = exec.CommandContext(t.Context(), fixture.Ortrace(t), "attach", "--backend", backend, "--duration", "5m",
		"--max-size", strconv.Itoa(limit), "-o", r.path, strconv.Itoa(r.target.Process.Pid))
	r.remarks = start(t, r.tracer, r.tracer.StderrPipe)
	r.expect(r.remarks, "ortrace: attached")
	_, _ = io.WriteString(r.input, "\n")
	return r
}

// awaitPruning watches the disk until the trace has shrunk.
func (r *recording) awaitPruning() {
	r.t.Helper()
	deadline := time.Now().Add(4 * time.Minute)
	for last := int64(0); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if used := r.diskUsed(); used > limit {
			r.t.Fatalf("%d bytes are in use", used)
		}
		info, err := os.Stat(r.path)
		if err != nil {
			r.t.Fatal(err)
		}
		if info.Size() < last {
			return
		}
		last = info.Size()
	}
	r.t.Fatal("the trace was never pruned")
}

func (r *recording) diskUsed() (bytes int64) {
	entries, _ := os.ReadDir(r.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return bytes
}

func TestABoundedRecordingExplainsACrashOnAnOldKey(t *testing.T) {
	r := record(t, "ptrace")
	r.awaitPruning()

	_ = r.tracer.Process.Signal(syscall.SIGUSR1)
	saved := r.expect(r.remarks, "ortrace: saved ")
	copied := fixture.ReadReport(t, saved)
	cut := func(g fixture.Gap) bool { return strings.Contains(g.Text, "cut short") }
	if copied.Outcome.Kind != "detached" || slices.ContainsFunc(copied.Gaps, cut) || len(copied.Alarms()) > 0 {
		t.Errorf("the saved copy has %+v", copied)
	}
	if err := os.Remove(filepath.Join(r.dir, "server.1.ortrace")); err != nil {
		t.Error(err)
	}

	r.input.Close()
	totals := r.expect(r.said, "")
	if err := r.tracer.Wait(); err != nil || r.diskUsed() > limit {
		t.Fatalf("ortrace ended with %v, and %d bytes in use", err, r.diskUsed())
	}
	report := fixture.ReadReport(t, r.path)
	if got := fmt.Sprintf("processes %d threads %d", report.Counts.Processes, report.Counts.Threads); got != totals {
		t.Errorf("the trace counts %s, and the program %s", got, totals)
	}
	alarms := report.Alarms()
	if len(alarms) != 1 || alarms[0].Class != "code-unloaded" || alarms[0].Confidence != "proven" ||
		!strings.Contains(alarms[0].Explanation(), "make_key created key") {
		t.Errorf("got %+v", alarms)
	}
}

// Under eBPF the program outlives even the death of the process that traces it.
func TestABoundedRecordingOpensAfterSIGKILL(t *testing.T) {
	fixture.NeedRoot(t)
	r := record(t, "ebpf")
	r.awaitPruning()
	agent, err := strconv.Atoi(children(t, r.tracer)[0])
	if err != nil {
		t.Fatal(err)
	}
	_ = syscall.Kill(agent, syscall.SIGKILL)
	_ = r.tracer.Wait()
	if report := fixture.ReadReport(t, r.path); report.Counts.Threads < 100 || len(report.Alarms()) > 0 {
		t.Errorf("got %+v", report)
	}
	r.input.Close()
	r.expect(r.said, "processes")
}

// wantFlat compares the tracer's open files after few of something with those after many. A few recent ones stay open.
func wantFlat(t *testing.T, few, many fixture.Traced) {
	t.Helper()
	before, _ := strconv.Atoi(strings.TrimSpace(few.Stdout))
	after, _ := strconv.Atoi(strings.TrimSpace(many.Stdout))
	if before == 0 || after == 0 || after > before+20 {
		t.Errorf("the tracer had %d open files, and then %d:\n%s", before, after, many.Stderr)
	}
}

func TestLibrariesThatComeAndGoAreReleased(t *testing.T) {
	content, _ := os.ReadFile(fixture.Build(t, "testdata/plugin.c", "-shared", "-fPIC", "-DTIDY"))
	args, dir := []string{"--backend", "ptrace", fixture.Build(t, "testdata/reloader.c")}, fixture.Dir(t)
	for i := range 60 {
		args = append(args, filepath.Join(dir, strconv.Itoa(i)))
		if err := os.WriteFile(args[len(args)-1], content, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	wantFlat(t, fixture.Trace(t, args[:4]...), fixture.Trace(t, args...))
}

func TestContainersThatComeAndGoAreReleased(t *testing.T) {
	fixture.NeedRoot(t)
	// The containers overlap in time, so that few get the number of another's namespace.
	const script = `for i in $(seq $1); do "$2" -m sleep 0.5 & done; wait; ls /proc/$PPID/fd | wc -l`
	run := func(containers string) fixture.Traced {
		return fixture.Trace(t, "--backend", "ptrace", "sh", "-c", script, "sh", containers, fixture.Need(t, "unshare"))
	}
	wantFlat(t, run("1"), run("40"))
}
