//go:build linux

package tracer

import (
	"fmt"

	"github.com/ortrace/ortrace/tracer/internal/ebpf"
	"github.com/ortrace/ortrace/tracer/internal/ptrace"
)

// Feature is one thing that a back end needs, or does better with.
type Feature struct {
	Name string
	// Detail says what was found, when Err is nil.
	Detail string
	// Err names what is missing and the remedy, in one line.
	Err error
}

// Features checks this machine for what the back end uses. Auto has none of its own.
func (b Backend) Features() []Feature {
	var features []Feature
	switch b {
	case EBPF:
		for _, feature := range ebpf.Features() {
			features = append(features, Feature(feature))
		}
	case Ptrace:
		err := ptrace.PerfAvailable()
		if err != nil {
			err = fmt.Errorf("%w, so thread states are sampled from /proc; for exact ones set "+
				"kernel.perf_event_paranoid to 2 or less, and give a container --cap-add PERFMON", err)
		}
		features = append(features, Feature{Name: "perf", Detail: "thread states are exact", Err: err})
	}
	return features
}
