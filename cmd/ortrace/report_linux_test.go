//go:build amd64 || arm64

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ortrace/ortrace/internal/fixture"
)

func TestReportRefusesBadInput(t *testing.T) {
	for script, says := range map[string]string{
		"ortrace report":                                 "needs a trace",
		"ortrace report absent":                          "absent: no such file",
		"ortrace report .":                               "holds no *.ortrace files",
		"echo x >t; ortrace report --format junit t":     "t: not an ortrace trace",
		"ortrace report --format xml t":                  "one of text, json, markdown, junit, sarif",
		"ortrace report --fail-on note t":                "never, error or warning",
		"ortrace report --source-dir absent t":           "absent is not a directory",
		"ortrace report --suppressions absent t":         "--suppressions: open absent: no such file",
		"ortrace run --suppressions . echo started":      "is a directory",
		"ortrace run --suppressions /dev/zero echo went": "larger than 1 MiB",
		"ortrace diff t":                                 "needs two traces",
		"ortrace diff --format xml a b":                  "text or json",
		"ortrace diff absent b":                          "absent: no such file",
		"ortrace explain static_order":                   `the nearest is "static-order"`,
	} {
		if got := shell(t, script); got.Status != statusFailure || got.Stdout != "" || strings.Count(got.Stderr, "\n") != 1 || !strings.Contains(got.Stderr, says) {
			t.Errorf("%s: %+v, want %q", script, got, says)
		}
	}
}

func TestReportOfADirectoryDoesNotWaitForAFIFO(t *testing.T) {
	got := shell(t, `mkfifo a.ortrace; ln -s a.ortrace b.ortrace; cp "$1" c.ortrace; ortrace report .`, fixture.Trace(t, "true").Path)
	if got.Status != statusFailure || strings.Count(got.Stdout, "not a regular file") != 2 || !strings.HasPrefix(got.Stdout, "3 traces: 2 unreadable") {
		t.Errorf("%+v", got)
	}
}

func TestOutputThatCannotBeWritten(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	reader, closed, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer closed.Close()
	reader.Close()

	path := fixture.Trace(t, "true").Path
	commands := [][]string{{"explain"}, {"explain", "key-leak"}, {"report", path, path}}
	for _, format := range []string{"text", "json", "markdown", "junit", "sarif"} {
		commands = append(commands, []string{"report", "--format", format, path})
	}
	for _, args := range commands {
		for out, cause := range map[*os.File]string{full: "no space left on device", closed: "broken pipe"} {
			var stderr strings.Builder
			cmd := exec.CommandContext(t.Context(), fixture.Ortrace(t), args...)
			cmd.Stdout, cmd.Stderr = out, &stderr
			if err := cmd.Run(); cmd.ProcessState.ExitCode() != statusFailure || stderr.String() != "ortrace: cannot write to standard output: "+cause+"\n" {
				t.Errorf("%q with %s: %v, %q", args, cause, err, &stderr)
			}
		}
	}
}

func TestOnlyRunsStatusOutlivesItsReport(t *testing.T) {
	if got := shell(t, `ortrace run -- sh -c 'exit 3' 2>/dev/full`); got.Status != 3 {
		t.Errorf("run: %+v", got)
	}
	fixture.NeedRoot(t)
	got := shell(t, `ortrace snapshot -o t $$ >/dev/full; status=$?; ls; exit $status`)
	if got.Status != statusFailure || got.Stdout != "t\nt.pb.gz\n" || !strings.Contains(got.Stderr, "cannot write to standard output: no space") {
		t.Errorf("snapshot: %+v", got)
	}
}

func TestLongReadingShowsProgress(t *testing.T) {
	path := fixture.Trace(t, "true").Path
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		fixture.Missing(t, "no pseudo-terminal: "+err.Error())
	}
	defer screen.Close()
	n, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	if err != nil || unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0) != nil {
		t.Fatal("cannot unlock the terminal: ", err)
	}
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("TERM", "xterm")
	stderr := os.Stderr
	os.Stderr = terminal
	l := &loader{next: time.Now().Add(-time.Second)}
	_, _, err = l.load(path, "trace 2 of 3")
	l.line.clear()
	os.Stderr = stderr
	terminal.Close()
	// Reading ends with EIO once the other side is closed.
	var shown strings.Builder
	_, _ = screen.WriteTo(&shown)
	if got := shown.String(); err != nil || !strings.HasPrefix(got, "\rortrace: reading trace 2 of 3, 0%") || !strings.HasSuffix(got, "\r\x1b[K") {
		t.Errorf("%v: the terminal shows %q", err, got)
	}
}

func TestVersionHelpAndCompletions(t *testing.T) {
	for script, says := range map[string]string{
		"ortrace --version":                         ", linux/amd64)\n",
		"ortrace report --help":                     "Examples:\n  ortrace report",
		"ortrace completion bash":                   "complete -o default",
		"ortrace __complete report --format ''":     "sarif\n",
		"ortrace __complete run --fail-on ''":       "warning\n",
		"ortrace __complete explain static":         "static-order\n",
		"ortrace explain '[Thread-Leak]' | head -1": "# thread-leak\n",
	} {
		if got := shell(t, script); got.Status != 0 || !strings.Contains(got.Stdout, says) {
			t.Errorf("%s: %+v, want %q", script, got, says)
		}
	}
}
