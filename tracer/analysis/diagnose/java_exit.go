package diagnose

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// javaDaemons are the threads that run Java code in every JVM, by as much of their names as the kernel keeps.
var javaDaemons = oneOf("Reference Handl", "Finalizer", "Common-Cleaner", "Signal Dispatch")

// parkedJavaThreads: a JVM ends when its last thread that is no daemon has, and then only after its shutdown hooks.
// The machine's own threads tick on whatever the program does, so only those that run Java code are weighed. If every
// one of them is parked with no time limit, none can wake another. One that waits for input shows a server at rest.
func parkedJavaThreads(p *process) *draft {
	destroying := slices.IndexFunc(p.captured(), func(c *timeline.ThreadCapture) bool {
		return under(c.Stack, oneOf("jni_DestroyJavaVM")) && blocked(c)
	})
	isJVM := slices.ContainsFunc(p.Modules, func(m *timeline.Module) bool { return m.Name() == "libjvm.so" })
	asked := p.Stop != nil && p.Stop.Number == sigTERM && p.end.Time-p.Stop.Time >= settled
	if !isJVM || destroying < 0 && !asked {
		return nil
	}
	var parked []*timeline.ThreadCapture
	for i, c := range p.captured() {
		if i == destroying || !runsJava(c) {
			continue
		}
		if !blocked(c) || c.Wait.Kind == trace.WaitSyscall || !p.still(c) {
			return nil
		}
		parked = append(parked, c)
	}
	if len(parked) == 0 {
		return nil
	}
	// The latest is the likeliest to be a hook or a pool's worker.
	slices.SortStableFunc(parked, func(a, b *timeline.ThreadCapture) int { return b.Thread.Number - a.Thread.Number })
	first := parked[0]

	d := &draft{claim: certain, identity: []string{"java", strings.TrimRight(first.Thread.Name, "0123456789-")}}
	d.cite(judgement("no thread outside Java will wake them"))
	d.Title = "teardown waits for ever"
	if destroying >= 0 {
		c := p.end.Threads[destroying]
		d.say("Java's main has returned, and DestroyJavaVM waits for the threads that are no daemons and for the " +
			"shutdown hooks.")
		d.add(step(c.Thread, p.waitingSince(c), trace.Frame{}, c.Stack, "DestroyJavaVM began to wait"))
	} else {
		d.say("the JVM has not ended %s after SIGTERM.", describe.Duration(p.end.Time-p.Stop.Time))
	}
	var names []string
	for _, c := range parked {
		names, d.Parties = append(names, briefly(c.Thread)), append(d.Parties, c.Thread.Name)
	}
	d.say("Every Java thread of the program is parked with no time limit, so none can wake another: %s.",
		describe.Some(names, 3))
	d.add(p.stopStep(),
		step(first.Thread, p.waitingSince(first), trace.Frame{}, first.Stack, "%s parked", briefly(first.Thread)))
	d.Fix = "shut each executor down, or make its threads daemons. jstack shows their Java frames."
	return d
}

// runsJava reports a thread of the program's that has frames of generated code.
func runsJava(c *timeline.ThreadCapture) bool {
	generatedCode := func(l *trace.Location) bool { return l.Module == nil }
	return !javaDaemons(c.Thread.Name) && slices.ContainsFunc(locations(c.Stack), generatedCode)
}
