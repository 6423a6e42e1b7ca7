//go:build amd64 || arm64

package prove

import (
	"regexp"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

var sanitizerName = regexp.MustCompile(`__[alt]san|__interceptor|__sanitizer|at_exit_wrapper|lib[at]san`)

func checkBlame(t *testing.T, run fixture.Traced) {
	t.Helper()
	for _, f := range run.Report.Findings {
		if name := sanitizerName.FindString(f.Explanation()); name != "" {
			t.Errorf("a finding names %s:\n%s", name, run.Stderr)
		}
	}
}

func TestAUseAfterFreeInTeardown(t *testing.T) {
	for _, c := range []struct {
		compiler, sanitizer string
		verdict
	}{
		{"gcc", "address", verdict{1, order, []string{"counter_open", "counter_close", "counter_print", "4 bytes"}}},
		{"clang", "address", verdict{1, order, []string{"counter_open", "counter_close", "counter_print"}}},
		{"gcc", "thread", verdict{66, order, []string{"counter_close", "counter_print"}}},
	} {
		t.Run(c.compiler+"-"+c.sanitizer, func(t *testing.T) {
			program := fixture.BuildWith(t, c.compiler, "testdata/sanitized.c", "-fsanitize="+c.sanitizer)
			fixture.EachBackend(t, func(t *testing.T, backend string) {
				run := fixture.Trace(t, "--backend", backend, "--prove", program, "order")
				c.check(t, run)
				checkBlame(t, run)
				verdict{status: c.status}.check(t, fixture.Trace(t, "--backend", backend, program, "ordinary"))
			})
			verdict{}.check(t, prove(t, program, "healthy"))
		})
	}
}

func TestUndefinedBehaviourInTeardown(t *testing.T) {
	fatal := fixture.Build(t, "testdata/sanitized.c", "-fsanitize=undefined", "-fno-sanitize-recover=all")
	verdict{1, "error proven crash-in-teardown", []string{"signed integer overflow"}}.check(t, fixture.Trace(t, fatal, "overflow"))
	verdict{}.check(t, fixture.Trace(t, fixture.Build(t, "testdata/sanitized.c", "-fsanitize=undefined"), "overflow"))
}

func TestTheLeakCheckIsNotBlamedForAHang(t *testing.T) {
	fixture.NeedRoot(t) // Under ptrace there is no leak check.
	run := fixture.Trace(t, "--backend", "ebpf", "--timeout", "1500ms", fixture.Build(t, "testdata/sanitized.c", "-fsanitize=address"), "hang")
	verdict{timeout, "error suspected teardown-deadlock", []string{"loader's lock", "walk_libraries"}}.check(t, run)
	checkBlame(t, run)
}
