package hosts

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

func testdata(name string) string { return fixture.Path("internal", "hosts", "testdata", name) }

func root(t *testing.T, path string) *timeline.Process {
	t.Helper()
	tl, err := timeline.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return tl.Root()
}

// interpreted returns the Python frames of a stack, as faulthandler would print them.
func interpreted(s *trace.Stack) (frames []string) {
	for _, l := range s.Locations {
		for _, f := range l.Frames {
			if l.Interpreted {
				frames = append(frames, fmt.Sprintf("File %q, line %d in %s", f.File, f.Line, f.Function))
			}
		}
	}
	return frames
}

var escape = regexp.MustCompile(`\\(x[0-9a-f]{2}|u[0-9a-f]{4})`)

// dumped returns the stacks in a dump of faulthandler's, by pthread_t.
func dumped(t *testing.T, path string) map[uint64][]string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	stacks, handle := map[uint64][]string{}, uint64(0)
	for line := range strings.Lines(string(text)) {
		line = escape.ReplaceAllStringFunc(strings.TrimSpace(line), func(s string) string {
			code, _ := strconv.ParseInt(s[2:], 16, 32)
			return string(rune(code))
		})
		if strings.HasPrefix(line, "File") {
			stacks[handle] = append(stacks[handle], line)
		} else if strings.HasPrefix(line, "Current") {
			handle = 0
		} else {
			_, _ = fmt.Sscanf(line, "Thread %v", &handle) // The other lines are empty.
		}
	}
	return stacks
}

// checkParked compares the last capture of parked.py with faulthandler's dump.
func checkParked(t *testing.T, path, dump string) *timeline.Process {
	t.Helper()
	p, want := root(t, path), dumped(t, dump)
	bodies := map[string]string{}
	for _, c := range p.Final().Threads {
		handle := c.Thread.Handle
		if c.Thread.IsMain() {
			handle = 0
		} else {
			bodies[c.Thread.Name] = c.Thread.Body.Symbol()
		}
		if got := interpreted(c.Stack); len(got) == 0 || !slices.Equal(got, want[handle]) {
			t.Errorf("%s has\n%s\nwant\n%s", c.Thread.Name, strings.Join(got, "\n"), strings.Join(want[handle], "\n"))
		}
		for _, l := range c.Stack.Locations {
			// Every call has its native frame, but in the stack that is too deep for the unwinder.
			if l.Name() == "_PyEval_EvalFrameDefault" || l.Interpreted && l.Addr == 0 && c.Thread.Name != "deep" {
				t.Errorf("%s has %s out of place", c.Thread.Name, l.Name())
			}
		}
	}
	names := map[string]string{"a name of more than 15 bytes": "recurse", "deep": "through_c", "wide é待": "待つ", "subclass": "run"}
	if !reflect.DeepEqual(bodies, names) {
		t.Errorf("the threads and their functions are %q, want %q", bodies, names)
	}
	return p
}

func eachPython(t *testing.T, test func(t *testing.T, python string)) {
	t.Run("system", func(t *testing.T) { test(t, fixture.Need(t, "/usr/bin/python3")) })
	for _, python := range fixture.Pythons(t) {
		t.Run(filepath.Base(filepath.Dir(filepath.Dir(python))), func(t *testing.T) { test(t, python) })
	}
}

func checkRun(t *testing.T, python string) {
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		dump := filepath.Join(fixture.Dir(t), "dump")
		run := fixture.Trace(t, "--backend", backend, "--", python, testdata("parked.py"), dump, "abort")
		p := checkParked(t, run.Path, dump)
		for _, thread := range p.Threads[1:] {
			frames := interpreted(thread.Created.Stack)
			if want := fmt.Sprintf("File %q, line 57 in start", testdata("parked.py")); len(frames) != 3 || frames[1] != want {
				t.Errorf("%s was created in %q, want %s under threading's", thread.Name, frames, want)
			}
		}
		events := fixture.Exec(t, fixture.Ortrace(t), "report", "--format", "json", run.Path).Stdout
		if !strings.Contains(events, "through_c") || strings.Contains(events, "no trace may hold") {
			t.Errorf("the report must have the names of functions, and no values:\n%s", events)
		}
	})
}

func TestFramesInRun(t *testing.T) { eachPython(t, checkRun) }

func TestFramesWhenEmbedded(t *testing.T) {
	flags := fixture.Run(t, fixture.Need(t, "/usr/bin/python3-config"), "--includes", "--ldflags", "--embed")
	checkRun(t, fixture.Build(t, testdata("embedded.c"), strings.Fields(flags)...))
}

func TestFramesInAttachAndSnapshot(t *testing.T) {
	fixture.NeedRoot(t)
	eachPython(t, func(t *testing.T, python string) {
		dir := fixture.Dir(t)
		dump, path := filepath.Join(dir, "dump"), filepath.Join(dir, "trace")
		target := exec.CommandContext(t.Context(), python, testdata("parked.py"), dump, "wait")
		stdin, _ := target.StdinPipe()
		stdout, _ := target.StdoutPipe()
		if err := target.Start(); err != nil {
			t.Fatal(err)
		}
		defer target.Wait() //nolint:errcheck // Only the traces are judged.
		defer stdin.Close()
		if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
			t.Fatal(err)
		}
		for _, verb := range []string{"snapshot", "attach --duration 50ms --backend ptrace", "attach --duration 50ms --backend ebpf"} {
			fixture.Run(t, fixture.Ortrace(t), append(strings.Fields(verb), "-o", path, strconv.Itoa(target.Process.Pid))...)
			checkParked(t, path, dump)
		}
	})
}
