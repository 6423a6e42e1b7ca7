package ptrace

import (
	"bytes"
	"fmt"
	"os"

	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
)

// sample reads a thread's state and name. /proc does not tell a running thread from one that waits for a processor.
func sample(pid, tid int) (state trace.State, name string, ok bool) {
	stat, _ := os.ReadFile(procPath(pid, fmt.Sprintf("task/%d/stat", tid)))
	start, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if start < 0 || end < start || end+2 >= len(stat) {
		return 0, "", false
	}
	switch stat[end+2] {
	case 'R':
		state = trace.OnCPU
	case 'T', 't':
		state = trace.Stopped
	default:
		state = trace.Blocked
	}
	return state, string(stat[start+1 : end]), true
}

func sampleAll(pid int) map[int]trace.State {
	states := map[int]trace.State{}
	for _, tid := range tracee.Tasks(pid) {
		if state, _, ok := sample(pid, tid); ok {
			states[tid] = state
		}
	}
	return states
}
