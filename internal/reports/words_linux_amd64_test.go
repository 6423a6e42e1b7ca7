package reports

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/trace"
)

// events returns the events of one type in a trace file.
func events[T trace.Event](t *testing.T, path string) (found []T) {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader, err := trace.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	for event, err := reader.Next(); err == nil; event, err = reader.Next() {
		if wanted, ok := event.(T); ok {
			found = append(found, wanted)
		}
	}
	return found
}

// library returns the flags that build against a library.
func library(t *testing.T, name string) []string {
	t.Helper()
	result := fixture.Exec(t, fixture.Need(t, "pkg-config"), "--cflags", "--libs", name)
	if result.Status != 0 {
		fixture.Missing(t, name+" is not installed")
	}
	return strings.Fields(result.Stdout)
}

func TestLastWords(t *testing.T) {
	t.Setenv("DB_PASSWORD", "opensesame")
	for _, c := range []struct{ macro, library, want string }{
		{"GLOG", "libglog", `^F.* fatal.cpp:12\] cannot log in with \*\*\* to db://me:\*\*\*@host$`},
		{"QT", "Qt5Core", `^the pool was closed twice$`},
		{"NEITHER", "", `^$`},
	} {
		t.Run(c.macro, func(t *testing.T) {
			flags := []string{"-fPIC", "-D" + c.macro}
			if c.library != "" {
				flags = append(flags, library(t, c.library)...)
			}
			program := fixture.Build(t, "testdata/fatal.cpp", flags...)
			fixture.EachBackend(t, func(t *testing.T, backend string) {
				run := fixture.Trace(t, "--backend", backend, program, "db://me:abc@host")
				words := events[*trace.Capture](t, run.Path)[0].LastWords
				mustMatch(t, words, c.want)
				if shown := strings.Join(strings.Fields(report(t, run.Path)), " "); !strings.Contains(shown, strings.Join(strings.Fields(words), " ")) {
					t.Errorf("the report lacks %q:\n%s", words, shown)
				}
			})
		})
	}
}

func TestSecretsAreNotStored(t *testing.T) {
	t.Setenv("DEPLOY_TOKEN", "from-the-job")
	const script = `export API_KEY=$(echo made-later | tr a-z A-Z); /bin/true "$DEPLOY_TOKEN" "$API_KEY" --password x kept`
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		run := fixture.Trace(t, "--backend", backend, "sh", "-c", script, "from-the-job")
		commands := fmt.Sprint(events[*trace.Begin](t, run.Path)[0].Command)
		for _, e := range events[*trace.Exec](t, run.Path) {
			commands += fmt.Sprintln(e.Command)
		}
		if strings.Contains(commands, "from-the-job") || !strings.Contains(commands, "[/bin/true *** *** --password *** kept]") {
			t.Errorf("the trace holds:\n%s", commands)
		}
	})
}

func TestSecretsOfARunningProcessAreNotStored(t *testing.T) {
	fixture.NeedRoot(t)
	sleeper := exec.CommandContext(t.Context(), "sleep", "123456")
	sleeper.Env = []string{"PIN_SECRET=123456"}
	if err := sleeper.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = sleeper.Process.Kill(), sleeper.Wait() }()
	pid, path := fmt.Sprint(sleeper.Process.Pid), fixture.Dir(t)+"/t.ortrace"
	// The kernel fills in the command line a moment after the exec has succeeded.
	for environ := []byte{}; len(environ) == 0; {
		environ, _ = os.ReadFile("/proc/" + pid + "/environ")
	}
	fixture.Run(t, fixture.Ortrace(t), "snapshot", "-o", path, pid)
	if got := fmt.Sprint(events[*trace.Begin](t, path)[0].Command); got != "[sleep ***]" {
		t.Errorf("the trace holds %s", got)
	}
}

func TestOnlyPointersOfADestroyedObjectAreStored(t *testing.T) {
	program := fixture.Build(t, "testdata/held.cpp")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		run := fixture.Trace(t, "--quiet", "--backend", backend, program)
		held := map[string][2]uint64{}
		for _, call := range events[*trace.Call](t, run.Path) {
			held[call.Object.Variable.Label()] = call.Held
		}
		if words, destroyed := held["login"]; !destroyed || words != [2]uint64{} {
			t.Errorf("of the password, the trace holds %#x", words)
		}
		if got := fmt.Sprintf("%#x\n", held["owner"][0]); got != run.Stderr {
			t.Errorf("the pointer is stored as %q, want %q", got, run.Stderr)
		}
	})
}

func TestRustThreadsHaveTheirOwnRoutines(t *testing.T) {
	for _, flags := range []string{"-g -O", "-g -Csymbol-mangling-version=v0"} {
		program := fixture.Dir(t) + "/threads"
		fixture.Run(t, fixture.Need(t, "rustc"), append(strings.Fields(flags), "testdata/threads.rs", "-o", program)...)
		run := fixture.Trace(t, "--quiet", program)
		var bodies []string
		for _, thread := range events[*trace.ThreadCreate](t, run.Path) {
			name, _, _ := strings.Cut(thread.Body.Symbol(), "{")
			bodies = append(bodies, name)
		}
		if want := []string{"threads::pump", "threads::main::"}; !slices.Equal(bodies, want) {
			t.Errorf("with %s the threads run %q, want %q", flags, bodies, want)
		}
		if text := report(t, run.Path); strings.Contains(text, " _R") {
			t.Errorf("with %s a name is mangled:\n%s", flags, text)
		}
	}
}
