package record

import (
	"bytes"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// record returns the timeline of what tell gives a recorder.
func record(t *testing.T, placer backend.Placer, tell func(*Recorder)) *timeline.Timeline {
	t.Helper()
	var recorded bytes.Buffer
	r := New(Config{Output: trace.NewWriter(&recorded), Placer: placer, Binaries: NewBinaries(symbolize.Options{})})
	tell(r)
	if _, err := r.Finish(); err != nil {
		t.Fatal(err)
	}
	tl, err := timeline.Decode(&recorded)
	if err != nil {
		t.Fatal(err)
	}
	return tl
}

// startCat returns a process that is past its start-up, and ends with its input.
func startCat(t *testing.T) (backend.At, io.Closer) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "cat")
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	_, _ = input.Write([]byte{0})
	if _, err := output.Read([]byte{0}); err != nil {
		t.Fatal(err)
	}
	return backend.At{Time: backend.Now(), PID: cmd.Process.Pid, TID: cmd.Process.Pid}, input
}

type buggyPlacer struct{ backend.Placer }

func (buggyPlacer) Method() probe.Method { return probe.Uprobe }

func (buggyPlacer) Place(int, *symbolize.Binary, uint64, []*probe.Probe) []backend.Refusal {
	panic("misplaced")
}

func TestPanicCostsAnEventAndNotTheTracer(t *testing.T) {
	at, _ := startCat(t)
	tl := record(t, buggyPlacer{}, func(r *Recorder) {
		r.Join(at, backend.At{})
		r.Exec(at, at.PID)
		r.Hit(&backend.Hit{At: at})
		r.later(func() { panic("misnamed") })
	})
	if len(tl.Gaps) != 3 || !strings.Contains(tl.Gaps[0].Text, "misplaced, in record.buggyPlacer.Place") {
		t.Errorf("gaps: %+v", tl.Gaps)
	}
	if n := len(tl.Notes); n == 0 || !strings.Contains(tl.Notes[n-1].Text, "misnamed") {
		t.Errorf("notes: %+v", tl.Notes)
	}
}

func TestProcessJoinedAfterItsEndHasOneThread(t *testing.T) {
	at, input := startCat(t)
	input.Close()
	for unix.Waitid(unix.P_PID, at.PID, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
		continue
	}
	record(t, nil, func(r *Recorder) {
		r.Join(at, backend.At{})
		r.Capture(&backend.Capture{At: at, Threads: []backend.Thread{{TID: at.TID, Stack: bytes.NewReader(nil), Syscall: -1}}})
		if n := r.Counts.Threads.Load(); n != 1 {
			t.Errorf("%d threads", n)
		}
	})
}
