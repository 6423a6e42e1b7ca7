//go:build linux

package tracer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer"
	"github.com/ortrace/ortrace/tracer/trace"
)

// run traces a command and returns its events.
func run(t *testing.T, backend string, args ...string) []trace.Event {
	t.Helper()
	var recorded bytes.Buffer
	command := tracer.Command{Args: args, Timeout: time.Minute}
	result, err := tracer.Run(t.Context(), command, tracer.Options{Output: &recorded, Backend: tracer.Backend(backend)})
	if err != nil || result.Outcome != (trace.Outcome{Kind: trace.OutcomeExit}) {
		t.Fatalf("%v: %+v, %v", args, result, err)
	}
	return fixture.Decode(t, &recorded)
}

func only[T trace.Event](events []trace.Event) (list []T) {
	for _, event := range events {
		if e, ok := event.(T); ok {
			list = append(list, e)
		}
	}
	return list
}

// story spells out what the program's own code took part in, with calls indented by their nesting.
func story(events []trace.Event) (lines []string) {
	depth := map[int]int{}
	for _, event := range events {
		tid := event.Where().TID
		say := func(format string, args ...any) {
			lines = append(lines, strings.Repeat("  ", depth[tid])+fmt.Sprintf(format, args...))
		}
		switch e := event.(type) {
		case *trace.KeyCreate:
			say("key %s with %s", e.Holder.Name(), e.Destructor.Name())
		case *trace.KeyDelete:
			say("key deleted")
		case *trace.ThreadCreate:
			say("thread %s, detached %v", e.Routine.Name(), e.Detached)
		case *trace.Load:
			if e.Stack != nil {
				say("load %s", e.Module.Name())
			}
		case *trace.Dlclose:
			say("dlclose %s", e.Module.Name())
		case *trace.Unload:
			say("unload %s", e.Module.Name())
		case *trace.Exit:
			say("exit %d", e.Status)
		case *trace.Throw:
			say("throw %s", e.Type)
		case *trace.Call:
			switch name := e.Function.Name(); {
			case e.Kind == trace.KeyDestructor:
				say("%s in round %d", name, e.Round)
			case e.Object.Variable != nil && strings.HasPrefix(e.Object.Variable.Name, "the_"):
				say("%s of %s", name, e.Object.Variable.Name)
			case strings.HasPrefix(name, "the_"):
				say("%s", name)
			}
			depth[tid]++
		case *trace.Return:
			if depth[tid]--; e.Left != 0 {
				say("value left")
			}
		}
	}
	return lines
}

func TestRecordsEveryKindOfTeardown(t *testing.T) {
	plugin := fixture.Build(t, "testdata/plugin.c", "-shared", "-fPIC")
	program := fixture.Build(t, "testdata/everything.cc", "-ldl")
	want := []string{
		"key the_key with the_key_destructor",
		"thread the_worker, detached false",
		"Local::~Local of the_local",
		"the_key_destructor in round 1",
		"the_key_destructor in round 2",
		"the_key_destructor in round 3",
		"the_key_destructor in round 4",
		"value left",
		"key deleted",
		"load plugin",
		"dlclose plugin",
		"the_plugin_fini",
		"  the_plugin_handler",
		"unload plugin",
		"exit 0",
		"the_handler",
		"  throw std::runtime_error",
		"Global::~Global of the_global",
		"the_fini",
	}
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		events := run(t, backend, program, plugin)
		if diff := cmp.Diff(want, story(events)); diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
		if calls, returns := len(only[*trace.Call](events)), len(only[*trace.Return](events)); calls != returns {
			t.Errorf("%d calls, but %d returns", calls, returns)
		}
		if gaps := only[*trace.Gap](events); gaps != nil {
			t.Errorf("gap: %s", gaps[0].Text)
		}
		if created, joins := only[*trace.ThreadCreate](events), only[*trace.Join](events); len(joins) != 1 || joins[0].Target != created[0].Child {
			t.Errorf("joins %+v do not match thread %d", joins, created[0].Child)
		}
	})
}

func TestDeletedLibraryKeepsItsNames(t *testing.T) {
	program := fixture.Build(t, "testdata/everything.cc", "-ldl")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		plugin := fixture.Build(t, "testdata/plugin.c", "-shared", "-fPIC")
		if lines := story(run(t, backend, program, plugin, "delete")); !slices.Contains(lines, "the_plugin_fini") {
			t.Errorf("the plugin's destructor has no name in %q", lines)
		}
		if _, err := os.Stat(plugin); err == nil {
			t.Error("the program did not delete its plugin")
		}
	})
}

func TestLibraryInAMemfdHasItsNames(t *testing.T) {
	plugin := fixture.Build(t, "testdata/plugin.c", "-shared", "-fPIC")
	program := fixture.Build(t, "testdata/from_memfd.c", "-ldl")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		lines := story(run(t, backend, program, plugin))
		if !slices.Contains(lines, "load memfd:bundled") || !slices.Contains(lines, "the_plugin_fini") {
			t.Errorf("the library or its destructor has no name in %q", lines)
		}
	})
}

func TestRunLeavesNoDescriptorOpen(t *testing.T) {
	open := func() int {
		entries, _ := os.ReadDir("/proc/self/fd")
		return len(entries)
	}
	run(t, "ptrace", "true") // Go's runtime opens its own on first use.
	before := open()
	const runs = 5
	for range runs {
		run(t, "ptrace", "true")
		_, _ = tracer.Run(t.Context(), tracer.Command{Args: []string{"/no/such"}}, tracer.Options{Output: io.Discard})
		_, _ = tracer.Attach(t.Context(), -1, tracer.Options{Output: io.Discard})
	}
	// The last agent may not have been reaped yet.
	if after := open(); after >= before+runs {
		t.Errorf("%d descriptors before, %d after", before, after)
	}
}

func TestNamesTheFunctionOfAStdThread(t *testing.T) {
	program := fixture.Build(t, "testdata/std_thread.cc")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		created := only[*trace.ThreadCreate](run(t, backend, program))
		if len(created) != 1 || created[0].Body == nil || created[0].Body.Name() != "tick" {
			t.Errorf("created %+v, want one thread whose body is tick", created)
		}
	})
}

func TestCancelKillsTheCommand(t *testing.T) {
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var recorded bytes.Buffer
		opts := tracer.Options{Output: &recorded, Backend: tracer.Backend(backend), Started: func(int) { cancel() }}
		result, err := tracer.Run(ctx, tracer.Command{Args: []string{"sleep", "100"}}, opts)
		if err != nil || result.Outcome.Signal != int(syscall.SIGKILL) {
			t.Fatalf("%+v, %v", result, err)
		}
		if captures := only[*trace.Capture](fixture.Decode(t, &recorded)); len(captures) == 0 || captures[0].Reason != trace.CaptureInterrupt {
			t.Errorf("captures: %+v", captures)
		}
	})
}

func TestCommandGetsItsDirectoryEnvironmentAndStreams(t *testing.T) {
	dir := fixture.Dir(t)
	out, err := os.Create(filepath.Join(dir, "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	command := tracer.Command{Args: []string{"sh", "-c", `echo "$PWD $A$ORTRACE_AGENT"`}, Dir: dir, Env: []string{"A=\xff"}, Stdout: out}
	if _, err := tracer.Run(t.Context(), command, tracer.Options{Output: io.Discard}); err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(out.Name()); string(got) != dir+" \xff\n" {
		t.Errorf("the command printed %q", got)
	}
}

func TestCommandThatCannotStart(t *testing.T) {
	for name, want := range map[string]error{"no-such-command": exec.ErrNotFound, "/no/such": syscall.ENOENT, "/etc/passwd": syscall.EACCES} {
		_, err := tracer.Run(t.Context(), tracer.Command{Args: []string{name}}, tracer.Options{Output: io.Discard})
		if failed := new(exec.Error); !errors.As(err, &failed) || !errors.Is(err, want) {
			t.Errorf("%s: %v, want an *exec.Error for %v", name, err, want)
		}
	}
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestFailedOutputLetsTheCommandFinish(t *testing.T) {
	result, err := tracer.Run(t.Context(), tracer.Command{Args: []string{"sh", "-c", "exit 7"}}, tracer.Options{Output: failingWriter{}})
	if err == nil || !strings.Contains(err.Error(), "no space left") || result.Outcome.Code != 7 {
		t.Errorf("%+v, %v", result, err)
	}
}
