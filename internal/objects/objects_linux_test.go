package objects

import (
	"path/filepath"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// healthy traces a program that must pass without a warning, and returns its process.
func healthy(t *testing.T, args ...string) *timeline.Process {
	t.Helper()
	run := fixture.Trace(t, args...)
	if run.Status != 0 || len(run.Report.Alarms()) > 0 || len(run.Report.Gaps) > 0 {
		t.Fatalf("status %d:\n%s", run.Status, run.Stderr)
	}
	tl, err := timeline.Read(run.Path)
	if err != nil {
		t.Fatal(err)
	}
	return tl.Processes[0]
}

// checkOrderly checks that every object was made and released by the host, and that
// its threads were joined, with their key destructors finished, before it and its Env went.
func checkOrderly(t *testing.T, p *timeline.Process, host string) (threads map[string]int) {
	t.Helper()
	threads = map[string]int{}
	var env *timeline.Object
	for _, o := range p.Objects {
		if o.Type == "Env" {
			env = o
		}
	}
	if env == nil {
		t.Fatal("the trace has no Env")
	}
	for _, use := range append(env.Creations, env.Releases...) {
		if caller := use.Stack.Caller(); caller == nil || caller.Module == nil {
			t.Errorf("a use of the Env has no caller")
		} else if !inStack(use.Stack, host) {
			t.Errorf("a use of the Env came from %s, not from the host", caller.Name())
		}
	}
	for _, o := range p.Objects {
		if !o.Destroyed || o.End > env.End || len(o.Creations) != len(o.Releases) {
			t.Errorf("%s %d: destroyed %v at %v, %d creations, %d releases; the Env went at %v",
				o.Type, o.Number, o.Destroyed, o.End, len(o.Creations), len(o.Releases), env.End)
		}
		threads[o.Type] += len(o.Threads)
		for _, thread := range o.Threads {
			if thread.Joined == nil || thread.Joined.Time > o.End || thread.End > o.End {
				t.Errorf("thread %d of %s %d was not joined before it went", thread.Number, o.Type, o.Number)
			}
			for _, call := range thread.Calls {
				if !call.Finished {
					t.Errorf("%s did not finish on thread %d", call.Function.Name(), thread.Number)
				}
			}
		}
	}
	return threads
}

func inStack(stack *trace.Stack, module string) bool {
	for _, l := range stack.Locations {
		if l.Module != nil && l.Module.Path == module {
			return true
		}
	}
	return false
}

func TestRuntimeCore(t *testing.T) {
	library := fixture.RuntimeLibrary(t)
	for _, name := range []string{"env_released_late.cc", "key_read_in_destructor.cc", "tls_used_by_key_destructor.cc"} {
		t.Run(name, func(t *testing.T) {
			host := fixture.RuntimeHost(t, library, name)
			for _, flag := range []string{"--shake", "--backend=auto"} {
				if threads := checkOrderly(t, healthy(t, flag, host), host); threads["pool"] == 0 {
					t.Errorf("%s: no pool has a worker", flag)
				}
			}
		})
	}
	t.Run("habits", func(t *testing.T) {
		host := fixture.RuntimeHost(t, library, "habits.c", "-DWITH_RUNTIME")
		for _, habit := range []string{"signalfd", "prefork", "daemon", "main-exits"} {
			if p := healthy(t, "--shake", host, habit); len(p.Objects) == 0 || !p.Objects[0].Destroyed {
				t.Errorf("%s: the trace shows no closed pool", habit)
			}
		}
	})
	t.Run("unloading", func(t *testing.T) {
		plugin := fixture.RuntimeHost(t, library, "plugin.c", "-shared", "-fPIC")
		p := healthy(t, "--shake", fixture.RuntimeHost(t, library, "unload.c"), plugin, "3")
		if len(p.Objects) != 6 {
			t.Errorf("%d objects, want an Env and a pool for each of three loads", len(p.Objects))
		}
	})
	t.Run("ONNX Runtime on its threads", func(t *testing.T) {
		host := fixture.RuntimeHost(t, library, "ort_hooks.cc")
		fixture.EachBackend(t, func(t *testing.T, backend string) {
			p := healthy(t, "--backend", backend, host)
			checkOrderly(t, p, host)
			owners := map[string]int{}
			for _, thread := range p.Threads {
				if thread.Object != nil && len(thread.Attachments) > 0 {
					owners[thread.Name+" of "+thread.Object.Type]++
				}
			}
			if owners["ort-global of Env"] != 2 || owners["ort-session of session"] != 2 {
				t.Errorf("owners: %v", owners)
			}
		})
	})
}

func TestONNXRuntime(t *testing.T) {
	fixture.ORT(t)
	dir := fixture.Dir(t)
	fixture.Run(t, "sh", fixture.Path("testdata", "cases", "ort_healthy", "build.sh"), dir)
	host := filepath.Join(dir, "good")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		p := healthy(t, "--backend", backend, host)
		// The global pools have 3 and 2 threads and the session's has 3, each counting its caller.
		if threads := checkOrderly(t, p, host); len(p.Objects) != 3 || threads["Env"] != 3 || threads["session"] != 2 {
			t.Errorf("%d objects, with threads %v", len(p.Objects), threads)
		}
	})
}
