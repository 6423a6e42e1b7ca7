package libcs

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/trace"
)

func workload(name string) string { return fixture.Path("testdata", "workloads", name) }

func TestWorkloadsAreCountedExactly(t *testing.T) {
	Each(t, func(t *testing.T, libc Libc) {
		t.Parallel()
		wide, handlers := libc.Build(t, workload("wide.c")), libc.Build(t, workload("handlers.c"))
		fixture.EachBackend(t, func(t *testing.T, backend string) {
			for _, c := range []struct {
				program string
				want    fixture.Counts
			}{
				{wide, fixture.Counts{Processes: 1, Threads: 101, KeyDestructors: 100}},
				{handlers, fixture.Counts{Processes: 1, Threads: 1, ExitHandlers: 100}},
			} {
				report := run(t, backend, c.program, "100").Report
				if report.Counts != c.want || len(report.Gaps) > 0 {
					t.Errorf("%s: counts %+v and gaps %v, want %+v and none", filepath.Base(c.program), report.Counts, report.Gaps, c.want)
				}
			}
		})
	})
}

func TestChurnIsCountedExactly(t *testing.T) {
	for _, flag := range []string{"-m32", "-static", "-static-libstdc++"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			if flag == "-m32" {
				fixture.NeedM32(t)
			}
			program := fixture.Workload(t, "churn.cc", flag)
			fixture.EachBackend(t, func(t *testing.T, backend string) {
				got := run(t, backend, program, "200").Report.Counts
				// The C++ runtime has exit handlers of its own.
				got.ExitHandlers = 0
				if want := (fixture.Counts{Processes: 1, Threads: 201, KeyDestructors: 800, TLSDestructors: 200}); got != want {
					t.Errorf("counts %+v, want %+v", got, want)
				}
			})
		})
	}
}

func TestStrippedStaticProgramHasThreadsAndAGap(t *testing.T) {
	program := fixture.Workload(t, "wide.c", "-static", "-s")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		report := run(t, backend, program, "10").Report
		explained := slices.ContainsFunc(report.Gaps, func(gap fixture.Gap) bool { return strings.Contains(gap.Text, "linked statically") })
		if report.Counts.Threads != 11 || !explained {
			t.Errorf("%d threads and gaps %v, want 11 and a gap about static linking", report.Counts.Threads, report.Gaps)
		}
	})
}

func TestBugsAreDiagnosed(t *testing.T) {
	cases := fixture.Path("testdata", "cases")
	Each(t, func(t *testing.T, libc Libc) {
		t.Parallel()
		programs := map[string]string{}
		for class, name := range map[string]string{"static-order": "atexit_frees_settings", "key-destructor-loop": "key_rearm_loop"} {
			programs[class] = libc.Build(t, filepath.Join(cases, name, "main.c"), "-I"+filepath.Dir(cases))
		}
		// musl never unloads a library.
		if !libc.Static && !libc.Musl {
			dir := filepath.Join(cases, "unload_key_destructor")
			plugin := libc.Build(t, filepath.Join(dir, "cache.c"), "-I"+filepath.Dir(cases), "-shared", "-fPIC")
			programs["code-unloaded"] = libc.Build(t, filepath.Join(dir, "main.c"), "-I"+filepath.Dir(cases), `-DPLUGIN="`+plugin+`"`, "-ldl")
		}
		fixture.EachBackend(t, func(t *testing.T, backend string) {
			for class, program := range programs {
				traced := fixture.Trace(t, "--backend", backend, "--timeout", "60s", "--", program)
				// The value that a destructor leaves in one of musl's keys can only be read from a stopped thread.
				if libc.Musl && backend == "ebpf" && class == "key-destructor-loop" {
					if gaps := traced.Report.Gaps; len(gaps) != 1 || !strings.Contains(gaps[0].Text, "last round") {
						t.Errorf("want one gap for the last round, got:\n%s", traced.Stderr)
					}
					continue
				}
				if alarms := traced.Report.Alarms(); len(alarms) == 0 || alarms[0].Class != class {
					t.Errorf("want %s first, got:\n%s", class, traced.Stderr)
				}
			}
		})
	})
}

func TestEachKeyKeepsItsOwnLeftValue(t *testing.T) {
	Each(t, func(t *testing.T, libc Libc) {
		t.Parallel()
		program := libc.Build(t, fixture.Path("internal", "libcs", "testdata", "rounds.c"))
		fixture.EachBackend(t, func(t *testing.T, backend string) {
			want := []string{"before_plain 0x10", "before_next 0x20", "settles 0x0", "last 0x40"}
			if libc.Musl && backend == "ebpf" {
				want = []string{"before_plain 0x0", "before_next 0x0", "settles 0x0", "last 0x0"}
			}
			var got []string
			var call *trace.Call
			for _, event := range fixture.Events(t, fixture.Trace(t, "--backend", backend, "--timeout", "60s", "--", program).Path) {
				switch e := event.(type) {
				case *trace.Call:
					call = e
				case *trace.Return:
					if call.Round == 4 || e.Left != 0 {
						got = append(got, fmt.Sprintf("%s %#x", call.Function.Name(), e.Left))
					}
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("values left after the last round (-want +got):\n%s", diff)
			}
		})
	})
}

func TestONNXRuntimeUnderNode(t *testing.T) {
	root := fixture.Prefix(t, "ORT_NODE_ROOT", "a directory in which npm has installed onnxruntime-node")
	node, script := fixture.Need(t, "node"), fixture.Path("internal", "libcs", "testdata", "session.js")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		traced := run(t, backend, node, script, filepath.Join(root, "node_modules", "onnxruntime-node"))
		if traced.Stdout != "42\n" {
			t.Errorf("the model gave %q", traced.Stdout)
		}
		got := map[string][]trace.ObjectAction{}
		for _, event := range fixture.Events(t, traced.Path) {
			if e, ok := event.(*trace.Object); ok && e.Runtime == "ONNX Runtime" {
				got[e.Type] = append(got[e.Type], e.Action)
			}
		}
		// The calling thread is the third of the session's pool.
		want := []trace.ObjectAction{trace.ObjectCreated, trace.ObjectAdopted, trace.ObjectAdopted, trace.ObjectReleased, trace.ObjectDestroyed}
		if diff := cmp.Diff(want, got["session"]); diff != "" || !slices.Contains(got["Env"], trace.ObjectCreated) {
			t.Errorf("the Env has %v, and the session (-want +got):\n%s", got["Env"], diff)
		}
	})
}
