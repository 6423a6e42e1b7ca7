package diagnose

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// since returns how long after the harm the data was used.
func (p *process) since(l *link) string {
	if l.by != p.victim.Call {
		return describe.Duration(l.by.Start - l.culprit.End)
	}
	return describe.Duration(p.victim.Time - l.culprit.End)
}

// diedOf is the sentence on how the process died of a link.
func (p *process) diedOf(l *link) string {
	if l.by != p.victim.Call {
		return "That corrupted the heap. " + strings.Replace(p.died(), "there", "later", 1)
	}
	return p.died()
}

// subject returns what was torn down: the object that the destructor belongs to, if the data is part of it.
func (l *link) subject() trace.Pointer {
	if v, o := l.data.Variable, l.culprit.Object; v != nil && o.Variable != nil && v.Addr == o.Variable.Addr && v.Module == o.Variable.Module {
		return o
	}
	return l.data
}

// own reports that what was torn down is the culprit's own object.
func (l *link) own() bool { return l.subject() == l.culprit.Object && l.data.Addr != 0 }

// what names what the victim used.
func (l *link) what() string {
	if l.data.Addr == 0 {
		return "a block of the heap"
	}
	if l.harm == freedBlock {
		return "memory that belonged to " + declared(l.subject())
	}
	return declared(l.subject())
}

// verb says what the culprit did, in the past tense.
func (l *link) verb() string {
	switch {
	case l.own() && l.harm != freedBlock:
		return "destroyed"
	case l.harm == cleared:
		return "cleared"
	case l.harm == written:
		return "changed"
	case l.part:
		return "freed part of"
	}
	return "freed"
}

// deed says what the culprit had done, in a sentence that has just named what it did that to.
func (l *link) deed() string {
	if l.own() {
		return "it had been " + l.verb()
	}
	return fmt.Sprintf("%s had %s it", introduce(l.culprit), l.verb())
}

// step is the culprit's step.
func (l *link) step() trace.Step {
	who := function(l.culprit.Function)
	if l.through != nil {
		return ran(l.culprit, "%s ran, and made calls through pointers", destructor(l.culprit))
	}
	// Where the function's name tells the user nothing, the object is the subject.
	v := l.culprit.Object.Variable
	unnamed := !named(l.culprit.Function) || generated.MatchString(who)
	standard := isPlumbing(source(l.culprit.Function)) && v != nil && v.Type != ""
	if l.own() && (unnamed || standard) {
		return ran(l.culprit, "%s was destroyed", variable(l.subject()))
	}
	return ran(l.culprit, "%s %s %s", who, l.verb(), variable(l.subject()))
}

// draft starts the finding for a link.
func (l *link) draft() *draft {
	d := &draft{identity: []string{cmp.Or(stableData(l.subject()), stableCall(l.culprit))}}
	d.Parties = append(dataParties(l.subject()), callParties(l.culprit)...)
	d.cite(l)
	d.add(l.step())
	for _, c := range l.culprit.Thread.Shutdowns {
		madeByCulprit := c.Call == l.culprit && c.Parent == nil && codeOf(c.Function) != codeOf(l.culprit.Function)
		if madeByCulprit && !c.Frequent && len(d.Evidence) < 3 {
			d.add(step(c.Thread, c.Time, trace.Frame{}, c.Stack, "it called %s", function(c.Function)))
		}
	}
	return d
}

// user names the victim's function that used the data, where that is not the running destructor itself.
func (p *process) user(l *link) string {
	all := locations(p.victim.Stack)
	if p.victim.Call != nil {
		all = inner(p.victim.Stack)
	}
	found := spots(all[min(max(l.frame, 0), len(all)):])
	if p.thrown() != nil {
		found = p.failing()
	}
	if len(found) == 0 || l.by != p.victim.Call {
		return ""
	}
	isDestructor := p.victim.Call != nil && found[0].name() == function(p.victim.Call.Function)
	isRoutine := found[0].name() == cmp.Or(routine(p.victim.Thread), "main")
	if isDestructor || isRoutine {
		return ""
	}
	return fmt.Sprintf(", in %s,", found[0].name())
}

// because is the sentence that shows the link's evidence, with a space before it. It is empty
// for a link that needs none.
func (l *link) because() string {
	if l.reason == "" {
		return ""
	}
	return " " + l.reason
}
