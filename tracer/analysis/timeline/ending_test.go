package timeline

import (
	"testing"

	"github.com/ortrace/ortrace/tracer/trace"
)

func TestThreadsEndWhereTheyAreCaptured(t *testing.T) {
	fold := func(reason trace.CaptureReason, outcome trace.OutcomeKind) *Process {
		tl := Fold(
			&trace.ThreadCreate{At: at(0, 1), Child: 2},
			&trace.Exit{At: at(10, 1)},
			&trace.Call{At: at(11, 1), Kind: trace.ELFDestructor, Function: code(1)},
			&trace.Call{At: at(12, 1), Kind: trace.ExitHandler, Function: code(2)},
			&trace.Return{At: at(13, 1)}, &trace.Return{At: at(14, 1)},
			&trace.StateChange{At: at(16, 1), State: trace.Blocked},
			&trace.Capture{At: at(20, 1), Reason: reason},
			&trace.StateChange{At: at(50, 2), State: trace.Stopped},
			&trace.ThreadExit{At: at(90, 2), Killed: true}, &trace.ThreadExit{At: at(100, 1), Killed: true},
			&trace.ProcessExit{At: at(105, 1), Outcome: trace.Outcome{Kind: outcome}},
		)
		checkCover(t, tl)
		return tl.Root()
	}
	exited, crashed := fold(trace.CaptureExit, trace.OutcomeExit), fold(trace.CaptureSignal, trace.OutcomeSignal)
	equal(t, "phases", phases(exited.Main()),
		"0 running, 10 exit-handlers, 11 elf-destructors, 12 exit-handlers, 13 elf-destructors, 14 exit-handlers")
	holds(t, map[string]bool{
		"both threads end at the capture":         exited.Main().End == 20 && exited.Threads[1].End == 20,
		"an exit counts the kernel's part":        exited.Stopping() == 10+5,
		"a crash counts nothing after the signal": crashed.Stopping() == 10,
	})
}

func TestAProcessHasTheNameThatWasRun(t *testing.T) {
	for _, c := range []struct{ first, kernel, want string }{
		{"/usr/bin/redis-server", "redis-server", "redis-server"},
		{"redis-server *:6379", "redis-server", "redis-server"},
		{"/my files/a-name-beyond-the-limit", "a-name-beyond-t", "a-name-beyond-the-limit"},
		{"-sh", "sh", "file"},
		{"/usr/bin/python3", "script.py", "file"},
		{"/proc/self/exe", "exe", "file"},
	} {
		p := Fold(&trace.Exec{At: at(0, 1), Path: "/bin/file", Command: []string{c.first}},
			&trace.ThreadName{At: at(0, 1), Name: c.kernel}).Root()
		equal(t, c.first, p.Name(), c.want)
	}
}

func TestACutStackBorrowsWhatItsNeighboursShare(t *testing.T) {
	main, save, load, compress := code(1), code(2), code(3), code(4)
	sample := func(complete bool, locations ...*trace.Location) trace.Event {
		return &trace.Sample{At: at(1, 0), Thread: 1, Stack: &trace.Stack{Locations: locations, Complete: complete}}
	}
	samples := Fold(sample(true, code(5), save, main), sample(false, compress), sample(false, compress, save),
		sample(true, code(6), save, main), sample(false, compress), sample(true, load, main), sample(false, compress),
	).Root().Main().Samples
	for i, want := range map[int][]*trace.Location{
		1: {compress, unseen, save, main}, 2: {compress, save}, 4: {compress, unseen, main}, 6: {compress},
	} {
		equal(t, "stack", samples[i].Stack.Locations, want)
	}
}
