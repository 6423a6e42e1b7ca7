package reports

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A small file can describe stacks of sixteen million frames each.
func TestHugeStacksAreNotExpanded(t *testing.T) {
	frame := trace.Frame{Function: "f", File: strings.Repeat("d/", 500), Line: 1}
	inlined := &trace.Location{Addr: 1, Frames: slices.Repeat([]trace.Frame{frame}, 4096)}
	var file bytes.Buffer
	w, at := trace.NewWriter(&file), trace.At{PID: 1, TID: 1}
	_ = w.Write(&trace.Capture{At: at, Reason: trace.CaptureSignal, Signal: 11}) // Close reports a failure.
	for i := range 50 {
		stack := &trace.Stack{Locations: slices.Repeat([]*trace.Location{inlined}, 4096)}
		stack.Locations[0], stack.Locations[4095] = &trace.Location{Addr: uint64(i)}, &trace.Location{Addr: uint64(i)}
		at.TID = 1 + i
		_ = w.Write(&trace.Dlclose{At: at, Stack: stack})
		_ = w.Write(&trace.ThreadCapture{At: at, Stack: stack})
	}
	path := filepath.Join(t.TempDir(), "huge.ortrace")
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, file.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, verb := range []string{
		"report", "report --format json", "report --format sarif",
		"export -o - --format html", "export -o - --format perfetto", "export -o - --format pprof",
		"export -o - --format otlp",
	} {
		// The limit keeps a failure from taking the machine's memory.
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -d 2000000; exec "$0" `+verb+` "$1"`, fixture.Ortrace(t), path)
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v", verb, err)
		}
		if kib := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss; kib > 300<<10 || len(out) > 20<<20 {
			t.Errorf("%s took %d KiB and wrote %d bytes", verb, kib, len(out))
		}
	}
}
