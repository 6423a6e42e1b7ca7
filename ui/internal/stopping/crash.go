package stopping

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Crashed tells a fault or an abort from a signal that someone sent, perhaps to end a hang. c may be nil.
func Crashed(c *timeline.Capture) bool {
	sent := []string{"SIGHUP", "SIGINT", "SIGQUIT", "SIGKILL", "SIGTERM", "SIGALRM", "SIGPIPE"}
	return c != nil && c.Reason == trace.CaptureSignal && !slices.Contains(sent, trace.SignalName(c.Signal))
}

// Explained reports whether one of the findings is the cause of a process's crash or hang.
func Explained(p *timeline.Process, findings []trace.Finding) bool {
	return slices.ContainsFunc(findings, func(f trace.Finding) bool { return f.Explains(p.PID) })
}
