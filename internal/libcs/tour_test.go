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

func run(t *testing.T, backend string, command ...string) fixture.Traced {
	t.Helper()
	traced := fixture.Trace(t, append([]string{"--backend", backend, "--timeout", "60s", "--"}, command...)...)
	if traced.Status != 0 {
		t.Fatalf("status %d\n%s", traced.Status, traced.Stderr)
	}
	if alarms := traced.Report.Alarms(); len(alarms) > 0 {
		t.Errorf("a healthy program has findings: %+v", alarms)
	}
	return traced
}

func name(l *trace.Location) string {
	if l == nil {
		return ""
	}
	return l.Name()
}

// story returns a line for each event that is about the tour's own functions, sorted.
func story(t *testing.T, path string) (lines []string) {
	t.Helper()
	routines, fillers := map[int]string{}, map[int]bool{}
	add := func(subject, format string, args ...any) {
		if strings.HasPrefix(subject, "tour_") {
			lines = append(lines, strings.TrimSpace(subject+": "+fmt.Sprintf(format, args...)))
		}
	}
	object := func(p trace.Pointer) string {
		if p.Variable == nil {
			return ""
		}
		return p.Variable.Name
	}
	kinds := []string{"key", "local", "handler", "fini"}
	for _, event := range fixture.Events(t, path) {
		switch e := event.(type) {
		case *trace.ThreadCreate:
			routines[e.Child] = name(e.Routine)
			add(name(e.Routine), "created, detached %t", e.Detached)
		case *trace.ThreadCreateFailed:
			add(name(e.Routine), "failed with %d", e.Errno)
		case *trace.Join:
			add(routines[e.Target], "joined, timed %t", e.Timed)
		case *trace.Cancel:
			add(routines[e.Target], "cancelled")
		case *trace.ThreadQuit:
			// musl cancels a thread by making it call pthread_exit.
			if routines[e.TID] != "tour_waits" {
				add(routines[e.TID], "quit")
			}
		case *trace.KeyCreate:
			if fillers[e.Key] = e.Destructor == nil; name(e.Destructor) != "tour_tss" {
				add(name(e.Destructor), "key %d in %s", e.Key, object(e.Holder))
			}
		case *trace.KeyDelete:
			if fillers[e.Key] {
				add("tour_filler", "key %d deleted", e.Key)
			}
		case *trace.Register:
			add(name(e.Function), "registered as %s %s", kinds[e.Kind], object(e.Object))
		case *trace.Call:
			if e.Kind == trace.KeyDestructor && name(e.Function) != "tour_tss" {
				add(name(e.Function), "called for key %d in round %d with %s", e.Key, e.Round, object(e.Object))
			} else {
				add(name(e.Function), "called as %s %s", kinds[e.Kind], object(e.Object))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// script returns the story that the tour's output calls for.
func script(t *testing.T, output, how string) (lines []string) {
	t.Helper()
	var near, again, far, deleted, errno int
	if _, err := fmt.Sscanf(output, "near=%d again=%d far=%d deleted=%d\nerror=%d", &near, &again, &far, &deleted, &errno); err != nil || errno == 0 {
		t.Fatalf("the tour printed %q: %v", output, err)
	}
	add := func(when bool, format string, args ...any) {
		if when {
			lines = append(lines, strings.Split(fmt.Sprintf(format, args...), "\n")...)
		}
	}
	has := func(part string) bool { return strings.Contains(output, "has "+part) }
	add(true, `tour_keys: created, detached false
tour_keys: joined, timed false
tour_quits: created, detached false
tour_quits: quit
tour_quits: joined, timed true
tour_waits: created, detached false
tour_waits: cancelled
tour_waits: joined, timed false
tour_detached: created, detached true
tour_never: failed with %[4]d
tour_near: key %[1]d in near_key
tour_near: called for key %[1]d in round 1 with near_value
tour_again: key %[2]d in again_key
tour_again: called for key %[2]d in round 1 with again_value
tour_again: called for key %[2]d in round 2 with again_value
tour_again: called for key %[2]d in round 3 with again_value
tour_far: key %[3]d in far_key
tour_far: called for key %[3]d in round 1 with far_value
tour_atexit: registered as handler
tour_cxa: registered as handler cxa_object
tour_quick: registered as handler`, near, again, far, errno)
	for i := range 32 {
		add(true, "tour_filler: key %d deleted", deleted+i)
	}
	add(has("local"), "tour_local: registered as local local_object\ntour_local: called as local local_object")
	add(has("c11"), "tour_c11: created, detached false\ntour_c11: joined, timed false\ntour_tss: called as key near_value")
	add(has("on_exit"), "tour_on_exit: registered as handler on_exit_object")
	add(how == "quick_exit", "tour_quick: called as handler")
	add(how != "quick_exit", "tour_atexit: called as handler\ntour_cxa: called as handler cxa_object\ntour_fini: called as fini")
	add(how != "quick_exit" && has("on_exit"), "tour_on_exit: called as handler on_exit_object")
	add(how == "pthread_exit", "tour_near: called for key %d in round 1 with near_value", near)
	slices.Sort(lines)
	return lines
}

func tour(t *testing.T, backend, program, how string) fixture.Traced {
	t.Helper()
	traced := run(t, backend, program, how)
	if diff := cmp.Diff(script(t, traced.Stdout, how), story(t, traced.Path)); diff != "" {
		t.Errorf("ending by %s (-want +got):\n%s", how, diff)
	}
	return traced
}

func notes(t *testing.T, path string) (all string) {
	t.Helper()
	for _, event := range fixture.Events(t, path) {
		if note, ok := event.(*trace.Note); ok {
			all += note.Text + "\n"
		}
	}
	return all
}

func TestEverythingIsRecordedOnce(t *testing.T) {
	Each(t, func(t *testing.T, libc Libc) {
		t.Parallel()
		program := libc.Build(t, "testdata/tour.c")
		fixture.EachBackend(t, func(t *testing.T, backend string) {
			traced := tour(t, backend, program, "return")
			want := "call sites found by "
			if libc.Stripped {
				want += "search"
			}
			if got := notes(t, traced.Path); !strings.Contains(got, want) {
				t.Errorf("the notes are %q, want one with %q", got, want)
			}
			// The other endings differ in libc's code, which both back ends see through the same probes.
			if backend == "ptrace" {
				tour(t, backend, program, "quick_exit")
				tour(t, backend, program, "pthread_exit")
			}
		})
	})
}

// The libstdc++ beside ONNX Runtime is built for a glibc without thread_local destructors.
func TestThreadLocalsOfTheCXXRuntime(t *testing.T) {
	lib := filepath.Join(fixture.ORT(t), "lib")
	for _, version := range Versions[:2] {
		t.Run(version, func(t *testing.T) {
			program := Sysroot(t, version, false).Build(t, "testdata/tour.c", "-DFALLBACK",
				"-Wl,--no-as-needed", filepath.Join(lib, "libgcc_s.so.1"), filepath.Join(lib, "libstdc++.so.6"))
			fixture.EachBackend(t, func(t *testing.T, backend string) { tour(t, backend, program, "return") })
		})
	}
}

func TestDestructorsProbedThemselves(t *testing.T) {
	t.Setenv("ORTRACE_DIRECT", "1")
	program := fixture.Build(t, "testdata/tour.c")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		traced := run(t, backend, program, "return")
		want, got := script(t, traced.Stdout, "return"), story(t, traced.Path)
		// At its own entry, a handler from on_exit cannot be told from one whose object comes first.
		const onExit = "tour_on_exit: called as handler"
		want[slices.Index(want, onExit+" on_exit_object")] = onExit
		if backend == "ebpf" {
			// The program runs on while its destructors are probed, except for those known at the start.
			late := func(line string) bool {
				return strings.Contains(line, ": called") && !strings.HasPrefix(line, "tour_fini")
			}
			want, got = slices.DeleteFunc(want, late), slices.DeleteFunc(got, late)
			if len(traced.Report.Gaps) == 0 {
				t.Error("no gap says that calls may be missed")
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		if got := notes(t, traced.Path); !strings.Contains(got, "probed themselves") {
			t.Errorf("the notes do not mention the fallback: %q", got)
		}
	})
}
