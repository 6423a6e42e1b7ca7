// Package diagnose names the root cause of a crash or a hang in teardown, and the
// hazards that a run survived. It is internal to ortrace and may change in any release.
//
// Each class of finding is one file with one rule. A rule sees one process of a
// timeline, opens no binary, and returns drafts. Of the drafts that claim to explain
// the death of the process, the strongest becomes its one error. The others are
// kept only if they are hazards in their own right.
package diagnose

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// rules has every class, in the order of the documentation.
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

// draft is a finding before it is weighed against the others of its process.
type draft struct {
	trace.Finding
	claim claim
	// stands keeps a draft that does not explain the death, with the severity that its rule gave it.
	stands bool
	// identity is what stays the same about the bug in another run or build.
	identity []string
	// withdraws marks a draft that only overrules weaker ones, and is not shown. It is for a crash
	// whose cause was observed, and had nothing to do with teardown.
	withdraws bool
	// cited is the evidence that the conclusion rests on. It decides the confidence, whatever the rule has put there.
	cited []any
}

func hazard() trace.Finding { return trace.Finding{Severity: trace.SeverityWarning} }

// add appends the steps that have a text.
func (d *draft) add(steps ...trace.Step) {
	for _, s := range steps {
		if s.Text != "" {
			d.Evidence = append(d.Evidence, s)
		}
	}
}

// Findings returns the findings of every process, the root cause first. Repeats of one bug are one finding.
func Findings(tl *timeline.Timeline) []trace.Finding {
	gaps := gapsByProcess(tl.Gaps)
	var all []*draft
	rerun, parents := tl.Rerun(), parentsOfTheLiving(tl)
	stuck := sync.OnceValue(func() []*process { return standstill(tl, gaps) })
	for _, tp := range tl.Processes {
		p := newProcess(tp, gaps)
		p.rerun, p.hasChildren, p.standstill = rerun, parents[tp], stuck
		if !p.passedDeathTest() {
			all = append(all, examine(p)...)
		}
	}
	survivedFirst(rerun, all)
	// Among errors, one that names a cause comes first, and then the earliest death.
	slices.SortStableFunc(all, func(a, b *draft) int {
		return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(min(b.claim, possible), min(a.claim, possible)), cmp.Compare(a.last(), b.last()))
	})
	var findings []trace.Finding
	index := map[string]int{}
	for _, d := range all {
		sum := sha256.Sum256([]byte(d.Class + "\x00" + strings.Join(d.identity, "\x00")))
		d.Fingerprint, d.Count = hex.EncodeToString(sum[:8]), max(d.Count, 1)
		if i, ok := index[d.Fingerprint]; ok {
			findings[i].Count += d.Count
			if d.Severity == trace.SeverityError {
				findings[i].Victims = append(findings[i].Victims, d.PID)
			}
			continue
		}
		d.finish()
		index[d.Fingerprint], findings = len(findings), append(findings, d.Finding)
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
func examine(p *process) []*draft {
	// Of equal claims the first wins, so what was observed comes before what is inferred.
	drafts := observedMisuse(p)
	for _, rule := range rules {
		for _, d := range rule.find(p) {
			d.Class = rule.class
			p.adviseAddon(d)
			drafts = append(drafts, d)
		}
	}
	var cause *draft
	for _, d := range drafts {
		d.PID, d.Command, d.Test = p.PID, p.Command, p.testOf(d)
		if d.claim > noClaim && (cause == nil || d.claim > cause.claim) {
			cause = d
		}
	}
	return slices.DeleteFunc(drafts, func(d *draft) bool {
		if d == cause {
			d.Severity = trace.SeverityError
			return d.withdraws
		}
		d.claim = noClaim
		return !d.stands
	})
}

func (d *draft) last() int64 {
	var last int64
	for _, s := range d.Evidence {
		last = max(last, int64(s.Time))
	}
	return last
}

// maxExplanation bounds the summary and the evidence together, in characters, with a line break after each.
const maxExplanation = 1500

// finish puts the evidence in order and within its bound, and settles the confidence.
func (d *draft) finish() {
	d.Confidence = d.confidence()
	slices.SortStableFunc(d.Evidence, func(a, b trace.Step) int { return cmp.Compare(a.Time, b.Time) })
	var parties []string
	for _, party := range d.Parties {
		if party != "" && party != "??" && !slices.Contains(parties, party) {
			parties = append(parties, party)
		}
	}
	d.Parties = parties
	texts := []*string{&d.Summary}
	for i := range d.Evidence {
		texts = append(texts, &d.Evidence[i].Text)
	}
	// The longest texts give way, so that every step keeps its start.
	for limit := maxExplanation; ; limit -= max(limit/16, 1) {
		total := 0
		for _, text := range texts {
			total += min(utf8.RuneCountInString(*text), limit) + 1
		}
		if total <= maxExplanation || limit == 1 {
			for _, text := range texts {
				*text = clip(*text, limit)
			}
			return
		}
	}
}
