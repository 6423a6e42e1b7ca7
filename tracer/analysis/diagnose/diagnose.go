// Package diagnose names the root cause of a crash or a hang in teardown, and the
// hazards that a run survived. It is internal to ortrace and may change in any release.
//
// Each class of finding is one file with one rule. A rule sees one process of a timeline, opens no binary,
// and returns drafts: typed facts, each with the evidence that it rests on. Of the drafts that claim to explain
// the death of the process, the strongest becomes its one error. The others are kept only if they are hazards
// in their own right. The files named prose*.go put the facts that are kept into words.
package diagnose

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// rules has every class, in the order of the documentation. A nil among a rule's drafts stands for none.
var rules = []struct {
	class string
	find  func(*process) []*draft
}{
	{"code-unloaded", codeUnloaded},
	{"static-order", staticOrder},
	{"thread-outlives-statics", threadOutlivesStatics},
	{"used-after-shutdown", usedAfterShutdown},
	{"destroyed-twice", destroyedTwice},
	{"symbol-clash", symbolClash},
	{"key-read-in-destructor", keyReadInDestructor},
	{"tls-after-destroy", tlsAfterDestroy},
	{"key-destructor-loop", keyDestructorLoop},
	{"key-leak", keyLeak},
	{"key-deleted-in-use", keyDeletedInUse},
	{"teardown-deadlock", teardownDeadlock},
	{"joinable-thread-destroyed", joinableThreadDestroyed},
	{"thread-leak", threadLeak},
	{"concurrent-exit", concurrentExit},
	{"stack-imbalance", stackImbalance},
	{"object-leak", objectLeak},
	{"crash-in-teardown", crashInTeardown},
}

// claim is how well a draft explains the death of its process.
type claim uint8

// The claims, weakest first.
const (
	noClaim claim = iota
	// context describes the death and names no cause.
	context
	// possible is a real fault that came before the death, with nothing to tie the two together.
	possible
	// likely is a fault on the failing path.
	likely
	// linked ties the failing instruction to what was torn down.
	linked
	// direct is a failure that is itself the fault.
	direct
	// upstream is a fault that makes a use after destruction look like the cause, as two threads in exit do.
	upstream
	// certain leaves no other reading.
	certain
)

// draft is a fact before it is weighed against the others of its process.
type draft struct {
	// fact is nil in a draft that only overrules weaker ones. That is for a crash whose cause
	// was observed, and had nothing to do with teardown.
	fact  fact
	class string
	// identity is what stays the same about the bug in another run or build.
	identity []string
	// cited is the evidence that the conclusion rests on. It decides the confidence.
	cited []any
	count int
	claim claim
	// blamed reports that the claim is to a crash.
	blamed bool
	// stands keeps a draft that does not explain the death, with this severity.
	stands   bool
	severity trace.Severity
}

func newDraft(f fact, identity ...string) *draft {
	return &draft{fact: f, identity: identity, count: 1}
}

// standsAs keeps a draft even if it does not explain the death.
func (d *draft) standsAs(severity trace.Severity) *draft {
	d.stands, d.severity = true, severity
	return d
}

// claims makes a draft claim to explain a death that has no victim, such as a hang.
func (d *draft) claims(c claim) *draft {
	d.claim = c
	return d
}

// blame makes a draft claim to explain the crash.
func (p *process) blame(d *draft, c claim) *draft {
	d.claim, d.blamed = c, true
	if entry, stripped := p.strippedEntry(); stripped {
		d.identity = append(d.identity, entry.stable())
	}
	return d
}

// verdict is a finding, with what ranks it among those of other processes.
type verdict struct {
	trace.Finding
	// claim is noClaim unless the finding explains the death.
	claim claim
	// last is the time of its latest step.
	last time.Duration
}

// Findings returns the findings of every process, the root cause first. Repeats of one bug are one finding.
func Findings(tl *timeline.Timeline) []trace.Finding {
	gaps := gapsByProcess(tl.Gaps)
	var all []verdict
	rerun, parents := tl.Rerun(), parentsOfTheLiving(tl)
	stuck := sync.OnceValue(func() []*process { return standstill(tl, gaps) })
	for _, tp := range tl.Processes {
		p := newProcess(tp, gaps)
		p.rerun, p.hasChildren, p.standstill = rerun, parents[tp], stuck
		if !p.passedDeathTest() {
			all = append(all, examine(p)...)
		}
	}
	// Among errors, one that names a cause comes first, and then the earliest death.
	slices.SortStableFunc(all, func(a, b verdict) int {
		return cmp.Or(
			cmp.Compare(b.Severity, a.Severity),
			cmp.Compare(min(b.claim, possible), min(a.claim, possible)),
			cmp.Compare(a.last, b.last),
		)
	})
	var findings []trace.Finding
	index := map[string]int{}
	for _, v := range all {
		if i, ok := index[v.Fingerprint]; ok {
			findings[i].Count += v.Count
			if v.Severity == trace.SeverityError {
				findings[i].Victims = append(findings[i].Victims, v.PID)
			}
			continue
		}
		fit(&v.Finding)
		index[v.Fingerprint], findings = len(findings), append(findings, v.Finding)
	}
	return findings
}

// parentsOfTheLiving returns the processes that had a child when they were last captured.
func parentsOfTheLiving(tl *timeline.Timeline) map[*timeline.Process]bool {
	parents := map[*timeline.Process]bool{}
	for _, p := range tl.Processes {
		if p.Parent != nil && p.Parent.Final() != nil && p.End >= p.Parent.Final().Time {
			parents[p.Parent] = true
		}
	}
	return parents
}

// examine applies every rule to a process, and settles which draft explains its death.
func examine(p *process) []verdict {
	// Of equal claims the first wins, so what was observed comes before what is inferred.
	drafts := observedMisuse(p)
	for _, rule := range rules {
		for _, d := range rule.find(p) {
			if d != nil {
				d.class = rule.class
				drafts = append(drafts, d)
			}
		}
	}
	var cause *draft
	for _, d := range drafts {
		if d.claim > noClaim && (cause == nil || d.claim > cause.claim) {
			cause = d
		}
	}
	var verdicts []verdict
	for _, d := range drafts {
		if d.fact != nil && (d == cause || d.stands) {
			verdicts = append(verdicts, p.conclude(d, d == cause))
		}
	}
	return verdicts
}

// conclude has a draft put into words, and adds what was decided about it.
func (p *process) conclude(d *draft, isCause bool) verdict {
	v := verdict{Finding: tell(p, d.fact, d.blamed)}
	v.Class, v.Severity, v.Count = d.class, d.severity, d.count
	v.Confidence, v.Test = d.confidence(), p.testOf(v.Evidence, d.claim > noClaim)
	sum := sha256.Sum256([]byte(d.class + "\x00" + strings.Join(d.identity, "\x00")))
	v.Fingerprint = hex.EncodeToString(sum[:8])
	if isCause {
		v.Severity, v.claim = trace.SeverityError, d.claim
	}
	// If the first run survived, it was observation alone that made the command fail.
	if p.rerun != nil && !p.rerun.Failed {
		v.Severity = min(v.Severity, trace.SeverityWarning)
	}
	slices.SortStableFunc(v.Evidence, func(a, b trace.Step) int { return cmp.Compare(a.Time, b.Time) })
	for _, s := range v.Evidence {
		v.last = max(v.last, s.Time)
	}
	return v
}
