package agent

import (
	"fmt"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/ebpf"
	"github.com/ortrace/ortrace/tracer/internal/ptrace"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
)

// choose returns the back end for a request, its name, and why it was chosen unless it was asked for.
func choose(r *Request) (b backend.Backend, name, reason string, err error) {
	auto := r.Backend == "" || r.Backend == "auto"
	switch {
	case !auto && r.Backend != "ebpf" && r.Backend != "ptrace":
		return nil, "", "", fmt.Errorf("unknown back end %q: use auto, ebpf or ptrace", r.Backend)
	case r.Backend == "ptrace":
	case r.Observation != nil:
		reason = "watching memory has to stop single threads"
	case r.Shake:
		reason = "shaking has to pause single threads"
	case r.Command.User != nil && !tracee.MayTraceAnyone():
		reason = "without CAP_SYS_PTRACE, eBPF cannot read another user's command"
		if !auto {
			return nil, "", "", fmt.Errorf("%s: add that capability, or use --backend ptrace", reason)
		}
	case auto && r.Verb == Snapshot:
		reason = "a snapshot needs no probes"
	case auto && r.Verb == Run && ebpf.SlowLinks():
		reason = "without uprobe_multi, which Linux has since 6.10, eBPF takes seconds to let go of each process"
	default:
		bpf, err := ebpf.New()
		switch {
		case err == nil && auto:
			return bpf, "ebpf", "permitted here, and the cheaper of the two", nil
		case err == nil:
			return bpf, "ebpf", "", nil
		case !auto:
			return nil, "", "", err
		}
		reason = err.Error()
	}
	return ptrace.New(), "ptrace", reason, nil
}
