package harmless

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/trace"
)

// patience is far beyond what any step needs on a loaded machine.
const patience = time.Minute

const nobody = 65534

// process is a command that a test talks to.
type process struct {
	*exec.Cmd
	t     *testing.T
	input io.WriteCloser

	mu     sync.Mutex
	output bytes.Buffer
	read   int
}

func command(t *testing.T, args ...string) *process {
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.SysProcAttr = fixture.Dir(t), &syscall.SysProcAttr{}
	return &process{Cmd: cmd, t: t}
}

// unprivileged has a root test run the command as nobody.
func (p *process) unprivileged() *process {
	if os.Geteuid() == 0 {
		p.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return p
}

// start connects pipes that outlast the command, as its children may.
func (p *process) start() *process {
	p.t.Helper()
	stdin, input, err := os.Pipe()
	if err != nil {
		p.t.Fatal(err)
	}
	output, stdout, err := os.Pipe()
	if err != nil {
		p.t.Fatal(err)
	}
	defer stdin.Close()
	defer stdout.Close()
	p.Stdin, p.Stdout, p.Stderr = stdin, stdout, stdout
	return p.startOn(input, output)
}

func (p *process) startOn(input, output *os.File) *process {
	p.t.Helper()
	if err := p.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.input = input
	go func() {
		defer output.Close()
		_, _ = io.Copy(p, output)
		_, _ = io.WriteString(p, endOfOutput)
	}()
	p.t.Cleanup(func() {
		input.Close()
		_ = p.Wait()
	})
	return p
}

const endOfOutput = "\x00"

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

func (p *process) String() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// expect waits for a text after the last one, and returns what came between.
func (p *process) expect(text string) string {
	p.t.Helper()
	for limit := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		rest := p.String()[p.read:]
		if before, _, found := strings.Cut(rest, text); found {
			p.read += len(before) + len(text)
			return before
		}
		if strings.Contains(rest, endOfOutput) || time.Now().After(limit) {
			p.t.Fatalf("%s never printed %q, only:\n%s", p.Args, text, p)
		}
	}
}

func (p *process) pid() string { return strconv.Itoa(p.Process.Pid) }

// wait returns the status as a shell gives it.
func (p *process) wait() int {
	p.t.Helper()
	limit := time.AfterFunc(patience, func() { _ = p.Process.Kill() })
	_ = p.Wait()
	if !limit.Stop() {
		p.t.Fatalf("%s did not end:\n%s", p.Args, p)
	}
	if status := p.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.ProcessState.ExitCode()
}

// finish ends the input, and returns the status and the rest of the output.
func (p *process) finish() (int, string) {
	p.t.Helper()
	p.input.Close()
	return p.wait(), p.expect(endOfOutput)
}

func (p *process) finishIntact() {
	p.t.Helper()
	if status, output := p.finish(); status != 0 || !strings.Contains(output, "intact") {
		p.t.Errorf("the target ended with %d and %q", status, output)
	}
}

// ortrace returns the command line of a verb that records, and the trace's path.
func ortrace(t *testing.T, verb, backend string, args ...string) ([]string, string) {
	t.Helper()
	path := filepath.Join(fixture.Dir(t), "test.ortrace")
	return append([]string{fixture.Ortrace(t), verb, "--quiet", "--backend", backend, "-o", path}, args...), path
}

// as runs a command as the least user that the back end allows.
func as(t *testing.T, backend string, args ...string) *process {
	t.Helper()
	p := command(t, args...)
	if backend == "ptrace" {
		p.unprivileged()
	}
	return p.start()
}

// refusing returns a command line that runs another with one system call refused.
func refusing(t *testing.T, call int, args []string) []string {
	t.Helper()
	return append([]string{fixture.Build(t, "testdata/refuse.c"), strconv.Itoa(call)}, args...)
}

func eachBackend(t *testing.T, test func(t *testing.T, backend string)) {
	t.Helper()
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		t.Parallel()
		test(t, backend)
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

// statusOf returns a field of /proc/PID/status.
func statusOf(pid, field string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%s/status", pid))
	_, rest, _ := strings.Cut(string(text), "\n"+field+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// eventsOf returns the events of one type that a trace has so far.
func eventsOf[E trace.Event](path string) (events []E) {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	reader, err := trace.NewReader(file)
	for err == nil {
		var event trace.Event
		if event, err = reader.Next(); err == nil {
			if e, ok := event.(E); ok {
				events = append(events, e)
			}
		}
	}
	return events
}

func notes(path string) (text string) {
	for _, note := range eventsOf[*trace.Note](path) {
		text += note.Text + "\n"
	}
	return text
}
