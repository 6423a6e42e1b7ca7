package diagnose

import (
	"path"
	"regexp"
	"slices"

	"github.com/ortrace/ortrace/tracer/trace"
)

// passedDeathTest reports the child of a death test in a test program that passed, and so found that death as expected.
func (p *process) passedDeathTest() bool {
	return p.Parent != nil && p.Parent.Outcome == trace.Outcome{Kind: trace.OutcomeExit} && p.DeathTest()
}

// testOf names the test that was running when a bug struck or, failing that, the one that made a party to it.
func (p *process) testOf(steps []trace.Step, fatal bool) string {
	var stacks []*trace.Stack
	for _, s := range slices.Backward(steps) {
		stacks = append(stacks, s.Stack)
		if t := p.ThreadAt(s.TID, s.Time); t != nil {
			stacks = append(stacks, t.Created.Stack)
		}
	}
	// Frameworks run their tests on the main thread.
	if c := p.end.Of(p.Main()); c != nil && fatal {
		stacks = slices.Insert(stacks, 0, c.Stack)
	}
	for _, stack := range stacks {
		if name := testOn(stack); name != "" {
			return name
		}
	}
	return ""
}

// testBody matches the method that googletest's macros define, in a class named SUITE_NAME_Test.
var testBody = regexp.MustCompile(`(?:^|::)(\w+)_Test(?:<.*>)?::TestBody$`)

// suiteAndName splits such a class's name. googletest asks for no underscores in either part, and most
// keep to that in the first.
var suiteAndName = regexp.MustCompile(`^(.[^_]*)_`)

// callsTest matches the Python functions by which pytest and unittest call a test.
var callsTest = oneOf("pytest_pyfunc_call", "_callTestMethod")

// testOn returns the test that a stack is in, as its framework names it, or nothing.
func testOn(s *trace.Stack) string {
	var callee trace.Frame
	for _, l := range locations(s) {
		for _, f := range l.Frames {
			class := testBody.FindStringSubmatch(f.Function)
			switch {
			case l.Guessed:
			case class != nil:
				return suiteAndName.ReplaceAllString(class[1], "$1.")
			case l.Interpreted && callsTest(f.Function) && callee.Function != "":
				return path.Base(callee.File) + "::" + callee.Function
			case l.Interpreted && !isPlumbing(f) && (isTestName(f.Function) || !isTestName(callee.Function)):
				callee = f
			}
		}
	}
	return ""
}

// isTestName tells a test from the decorators around it.
var isTestName = regexp.MustCompile(`^test`).MatchString
