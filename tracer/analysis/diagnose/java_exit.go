package diagnose

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// javaDaemons are the threads that run Java code in every JVM, by as much of their names as the kernel keeps.
var javaDaemons = oneOf("Reference Handl", "Finalizer", "Common-Cleaner", "Signal Dispatch")

// parkedJVM is a JVM that is to end, and whose Java threads are all parked.
type parkedJVM struct {
	// destroying is the thread in DestroyJavaVM. Without one, SIGTERM has asked the JVM to end.
	destroying *timeline.ThreadCapture
	parked     []*timeline.ThreadCapture
}

// parkedJavaThreads: a JVM ends when its last thread that is no daemon has, and then only after its shutdown hooks.
// The machine's own threads tick on whatever the program does, so only those that run Java code are weighed. If every
// one of them is parked with no time limit, none can wake another. One that waits for input shows a server at rest.
func parkedJavaThreads(p *process) *draft {
	destroying := find(p.captured(), func(c *timeline.ThreadCapture) bool {
		return under(c.Stack, oneOf("jni_DestroyJavaVM")) && blocked(c)
	})
	isJVM := slices.ContainsFunc(p.Modules, func(m *timeline.Module) bool { return m.Name() == "libjvm.so" })
	asked := p.Stop != nil && p.Stop.Number == sigTERM && p.end.Time-p.Stop.Time >= settled
	if !isJVM || destroying == nil && !asked {
		return nil
	}
	f := parkedJVM{destroying: destroying}
	for _, c := range p.captured() {
		if c == destroying || !runsJava(c) {
			continue
		}
		if !blocked(c) || c.Wait.Kind == trace.WaitSyscall || !p.still(c) {
			return nil
		}
		f.parked = append(f.parked, c)
	}
	if len(f.parked) == 0 {
		return nil
	}
	// The latest is the likeliest to be a hook or a pool's worker.
	slices.SortStableFunc(f.parked, func(a, b *timeline.ThreadCapture) int { return b.Thread.Number - a.Thread.Number })
	d := newDraft(f, "java", strings.TrimRight(f.parked[0].Thread.Name, "0123456789-"))
	return d.cite(judgement("no thread outside Java will wake them")).claims(certain)
}

// runsJava reports a thread of the program's that has frames of generated code.
func runsJava(c *timeline.ThreadCapture) bool {
	generatedCode := func(l *trace.Location) bool { return l.Module == nil }
	return !javaDaemons(c.Thread.Name) && slices.ContainsFunc(locations(c.Stack), generatedCode)
}
