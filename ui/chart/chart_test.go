package chart_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/chart"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func names(c *chart.Chart, lists ...[]chart.Item) (names []string) {
	for _, item := range slices.Concat(lists...) {
		names = append(names, c.Strings[item.Name])
	}
	return names
}

func functions(c *chart.Chart, stack chart.Stack) (names []string) {
	for ; stack != 0; stack = c.Stacks[stack].Caller {
		names = append(names, c.Frames[c.Stacks[stack].Frame].Function)
	}
	return names
}

func arrows(c *chart.Chart) (list []string) {
	for _, a := range c.Arrows {
		list = append(list, c.Strings[c.Lanes[a.From].Label]+" "+c.Strings[a.Label]+" "+c.Strings[c.Lanes[a.To].Label])
	}
	return list
}

func TestCrash(t *testing.T) {
	c := chart.Build(sample.Crash(t, sample.Plain()))
	crash := sample.Late + time.Millisecond
	equal(t, "ending", c.Sections[0].Ending, &chart.Ending{Label: "SIGSEGV", Time: crash, Lane: 1})
	equal(t, "the view leaves out the long run", c.Findings[0].Focus, chart.Focus{From: sample.Late, To: crash, Lane: 1})
	equal(t, "lanes involved", c.Findings[0].Lanes, []int{0, 1, 2})
	equal(t, "library", names(c, c.Lanes[2].Bar), []string{"libcache.so mapped", "libcache.so unmapped"})
	equal(t, "worker's teardown", names(c, c.Lanes[1].Nested...), []string{"key-destructors", "cache_release"})
	equal(t, "arrows", arrows(c), []string{"main create io #2"})
	equal(t, "gaps", c.Gaps, []chart.Gap{{From: crash - 600*time.Microsecond, To: crash - 500*time.Microsecond, Text: "7 events were lost", HidesEvents: true}})

	note := c.Notes[c.Lanes[1].Nested[1][0].Note]
	equal(t, "who made the key", fmt.Sprint(c.Strings[note.Verb], note.Lane, note.Time, functions(c, note.By)), "Key created0 800µs [cache_init main]")
}

func TestDeadlock(t *testing.T) {
	c := chart.Build(sample.Deadlock(t), nil)
	main := c.Lanes[0]
	equal(t, "depth", len(main.Nested), 4)
	equal(t, "nesting", names(c, main.Nested...), []string{"exit-handlers", "unload_cache", "dlclose(libcache.so)", "cache_release"})
	equal(t, "arrows", arrows(c), []string{"main create io #2", "main joins io #2", "io #2 waits for loader-lock main"})
	equal(t, "wait", names(c, c.Lanes[1].Bar)[3], "waiting for the loader lock, held by main")
	equal(t, "critical path", names(c, c.Lanes[2].Bar), []string{
		"exit itself", "main: exit handler unload_cache", "main: ELF destructor cache_release", `thread 2 "io"`,
	})
	equal(t, "its marks", c.Critical, []chart.Focus{
		{From: sample.Late, To: sample.Late + 410*time.Microsecond},
		{From: sample.Late + 410*time.Microsecond, To: 2 * sample.Late, Lane: 1},
	})
	equal(t, "the view leaves out the run and the wait", c.Teardown, chart.Focus{From: sample.Late, To: sample.Late + time.Millisecond})
}

func TestGroupsAndJoins(t *testing.T) {
	c := chart.Build(sample.Churn(t, 100), nil)
	var sections []string
	for _, s := range c.Sections[1:] {
		sections = append(sections, fmt.Sprint(s.Label, ": ", s.End-s.First, s.Collapsed))
	}
	equal(t, "sections", sections, []string{"serve: 50 true", "compact: 50 true", "Libraries from dlopen: 1 false"})
	equal(t, "joins", strings.Count(strings.Join(arrows(c), "\n"), " join main"), 100)
	for _, lane := range c.Lanes {
		for _, items := range append(lane.Nested, lane.Bar, lane.Marks) {
			for i := 1; i < len(items); i++ {
				if items[i].Start < items[i-1].End {
					t.Fatalf("%s: %v overlaps %v", c.Strings[lane.Label], items[i], items[i-1])
				}
			}
		}
	}
}

func TestOpensOnTheChildThatCrashed(t *testing.T) {
	events := []trace.Event{&trace.ProcessStart{At: trace.At{PID: 1, TID: 1}}}
	for pid := 2; pid < 10; pid++ {
		at := trace.At{Time: time.Duration(pid) * time.Second, PID: pid, TID: pid}
		events = append(events, &trace.ProcessStart{At: at, Parent: 1, ParentThread: 1, Forked: true})
		at.Time += time.Millisecond
		outcome := trace.Outcome{Kind: trace.OutcomeExit}
		if pid == 5 {
			outcome = trace.Outcome{Kind: trace.OutcomeSignal, Signal: 6}
			events = append(events, &trace.Capture{At: at, Reason: trace.CaptureSignal, Signal: 6})
		}
		events = append(events, &trace.ProcessExit{At: at, Outcome: outcome})
	}
	c := chart.Build(timeline.Fold(events...), nil)
	equal(t, "focus", c.Teardown, chart.Focus{From: 5 * time.Second, To: 5*time.Second + time.Millisecond, Lane: 4})
	equal(t, "forks", len(c.Arrows), 8)
	equal(t, "collapsed", c.Sections[1].Collapsed, true)
}

func TestEmptyTrace(t *testing.T) {
	c := chart.Build(timeline.Fold(), []trace.Finding{{PID: 7, Evidence: []trace.Step{{PID: 7, TID: 7}}}})
	equal(t, "lanes", []int{len(c.Lanes), c.Teardown.Lane, c.Findings[0].Steps[0].Lane}, []int{0, chart.None, chart.None})
}

func TestAWaitOutlastsTheStopForTheCapture(t *testing.T) {
	at := func(ms time.Duration) trace.At { return trace.At{Time: ms * time.Millisecond, PID: 1, TID: 1} }
	states := func(capture time.Duration) []string {
		c := chart.Build(timeline.Fold(&trace.ProcessStart{At: at(0)},
			&trace.StateChange{At: at(0), State: trace.Blocked}, &trace.StateChange{At: at(10), State: trace.Stopped},
			&trace.Capture{At: at(capture), Reason: trace.CaptureRequest},
			&trace.ThreadCapture{At: at(capture), Wait: trace.Wait{Kind: trace.WaitSleep}}), nil)
		return names(c, c.Lanes[0].Bar)
	}
	equal(t, "just stopped", states(11), []string{"sleeping", "stopped while sleeping"})
	equal(t, "stopped long ago", states(5000), []string{"blocked", "stopped"})
}

func TestTheLastJoinIsNotTheCallThatEndedTheProcess(t *testing.T) {
	at := func(ms time.Duration, tid int) trace.At {
		return trace.At{Time: ms * time.Millisecond, PID: 1, TID: tid}
	}
	c := chart.Build(timeline.Fold(&trace.ThreadCreate{At: at(0, 1), Child: 2},
		&trace.Join{At: at(0, 1), Target: 2}, &trace.StateChange{At: at(0, 1), State: trace.Blocked},
		&trace.ThreadExit{At: at(5, 2)}, &trace.StateChange{At: at(5, 1), State: trace.OnCPU},
		&trace.Capture{At: at(6, 1), Reason: trace.CaptureExit},
		&trace.ThreadCapture{At: at(6, 1), Wait: trace.Wait{Kind: trace.WaitSyscall, Syscall: "exit_group"}}), nil)
	equal(t, "states", names(c, c.Lanes[0].Bar), []string{"joining thread 2", "on-cpu"})
}

func TestAnObjectIsCreatedWhenTheCallBegins(t *testing.T) {
	created := &trace.Object{At: trace.At{Time: 900, PID: 1, TID: 1}, Runtime: "ORT", Type: "session", ID: 1, Since: 200}
	c := chart.Build(timeline.Fold(&trace.ProcessStart{At: trace.At{PID: 1, TID: 1}}, created), nil)
	main, object := c.Lanes[0], c.Lanes[1]
	times := []time.Duration{object.Start, c.Notes[object.Note].Time, object.Marks[0].Start, main.Marks[0].Start}
	equal(t, "its life, its origin and its marks", times, []time.Duration{200, 200, 200, 200})
}

func TestAChildHasLanesOnlyForTheLibrariesThatItChanged(t *testing.T) {
	at := func(pid int, ms time.Duration) trace.At {
		return trace.At{Time: ms * time.Millisecond, PID: pid, TID: pid}
	}
	kept, closed := &trace.Module{Path: "/kept.so"}, &trace.Module{Path: "/closed.so", Start: 1 << 20}
	tl := timeline.Fold(&trace.ProcessStart{At: at(1, 0)}, &trace.Load{At: at(1, 1), Module: kept}, &trace.Load{At: at(1, 1), Module: closed},
		&trace.ProcessStart{At: at(2, 2), Parent: 1, ParentThread: 1, Forked: true}, &trace.Unload{At: at(2, 3), Module: closed})
	libraries := func(findings ...trace.Finding) (labels []string) {
		c := chart.Build(tl, findings)
		for _, lane := range c.Lanes {
			if lane.Thread == nil {
				labels = append(labels, c.Strings[lane.Label])
			}
		}
		return labels
	}
	equal(t, "lanes", libraries(), []string{"kept.so", "closed.so", "closed.so"})
	equal(t, "lanes with a finding", libraries(trace.Finding{PID: 2}), []string{"kept.so", "closed.so", "closed.so", "kept.so"})
}
