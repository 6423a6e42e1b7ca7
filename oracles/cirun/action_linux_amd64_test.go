package cirun

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ortrace/ortrace/internal/fixture"
)

type action struct {
	Inputs map[string]struct{ Default string }
	Runs   struct{ Steps []yaml.Node }
}

type step struct {
	Run string
	Env map[string]string
	Dir string `yaml:"working-directory"`
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(fixture.Path(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func readAction(t *testing.T) action {
	t.Helper()
	var a action
	if err := yaml.Unmarshal([]byte(read(t, "action.yml")), &a); err != nil {
		t.Fatal(err)
	}
	return a
}

// runAction runs the scripts of action.yml as the runner does, and returns the first one's result and outputs.
func (j *job) runAction(with map[string]string) (fixture.Result, map[string]string) {
	j.t.Helper()
	a, outputs := readAction(j.t), map[string]string{}
	expand := func(s string) string {
		name := strings.Trim(s, "${} ")
		if input, ok := strings.CutPrefix(name, "inputs."); ok {
			return cmp.Or(with[input], a.Inputs[input].Default)
		}
		return outputs[strings.TrimPrefix(name, "steps.trace.outputs.")]
	}
	var first fixture.Result
	j.write("outputs", "")
	for i, node := range a.Runs.Steps {
		var s step
		if err := node.Decode(&s); err != nil || strings.Contains(s.Run, "${{") {
			j.t.Fatalf("step %d puts an expression into a script, or is malformed: %v", i, err)
		}
		if s.Run == "" || i > 0 && outputs["directory"] == "" {
			continue
		}
		runner := *j
		runner.env = append(slices.Clone(j.env), "GITHUB_ACTIONS=true", "GITHUB_JOB=test", "GITHUB_ACTION_PATH="+fixture.Path(),
			"GITHUB_WORKSPACE="+j.dir, "RUNNER_TEMP="+j.dir, "GITHUB_OUTPUT="+j.dir+"/outputs", "GITHUB_STEP_SUMMARY="+j.dir+"/summary")
		for name, value := range s.Env {
			runner.env = append(runner.env, name+"="+expand(value))
		}
		const script = `cd "$1" && exec bash --noprofile --norc -eo pipefail -c "$2"`
		if i > 0 {
			runner.must(script, expand(s.Dir), s.Run)
			continue
		}
		first = runner.sh(script, expand(s.Dir), s.Run)
		for line := range strings.Lines(j.must(`cat outputs`)) {
			name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
			outputs[name] = value
		}
	}
	return first, outputs
}

func TestAction(t *testing.T) {
	fixture.Need(t, "bash")
	j := newJob(t)
	j.buildPlugin()
	got, outputs := j.runAction(map[string]string{"run": "echo \"it's $((6 * 7))\"\n./host || true", "working-directory": "bin", "timeout": "5m"})
	if got.Status != 123 || got.Stdout != "it's 42\n" || !strings.HasPrefix(outputs["artifact"], "ortrace-test-") {
		t.Fatalf("%+v, with the outputs %q", got, outputs)
	}
	contains(t, got.Stderr, "\n::error title=host", "file=src/cache.c,line=6")
	contains(t, j.must(`cat summary`), "## ortrace: 1 error")
	const files = "junit.xml ortrace.sarif run.html run.ortrace run.pb.gz"
	if got := strings.Fields(j.must(`find "$1" -type f -size +0 -printf '%f\n' | sort`, outputs["directory"])); strings.Join(got, " ") != files {
		t.Errorf("the artifact holds %q, want %s", got, files)
	}

	const odd = `known "$(touch made)" *.supp`
	j.write(odd, "code-unloaded:cache_release\n")
	for _, c := range []struct {
		with   map[string]string
		status int
	}{
		{map[string]string{"run": "bin/host"}, 139},
		{map[string]string{"run": "false | cat\necho went on", "binary": fixture.Ortrace(t)}, 1},
		{map[string]string{"run": "bin/host || true", "suppressions": odd}, 0},
		{map[string]string{"run": "echo started", "fail-on": "error; touch made"}, 125},
		{map[string]string{"run": "echo started", "binary": "absent"}, 125},
		{map[string]string{"run": "echo started", "upload": "sometimes"}, 125},
		{map[string]string{"run": "echo started", "sudo": "yes"}, 125},
		{nil, 125},
	} {
		if got, _ := j.runAction(c.with); got.Status != c.status || got.Stdout != "" {
			t.Errorf("with %q: %+v, want status %d", c.with, got, c.status)
		}
	}
	j.must(`test ! -e made`)
}

func TestActionWithSudo(t *testing.T) {
	fixture.NeedRoot(t)
	fixture.Need(t, "sudo")
	j := newJob(t)
	j.env = append(j.env, "LD_LIBRARY_PATH=/kept", "ODD=two\nlines $(x)")
	const script = `echo "$SUDO_UID $LD_LIBRARY_PATH $ODD $(type -P ortrace)"; exit 3`
	got, outputs := j.runAction(map[string]string{"run": script, "sudo": "true", "backend": "ebpf"})
	if want := "0 /kept two\nlines $(x) " + fixture.Ortrace(t) + "\n"; got.Status != 3 || got.Stdout != want {
		t.Errorf("%+v, want the output %q", got, want)
	}
	j.must(`test -s "$1/run.html" && ! ls ortrace-environment-*`, outputs["directory"])
}

func TestActionBuildsOrtrace(t *testing.T) {
	fixture.Need(t, "bash")
	j := newJob(t)
	j.env = append(j.env, "PATH="+os.Getenv("PATH"), "GOOS=windows")
	if j.sh(`command -v ortrace`).Status == 0 {
		t.Skip("an ortrace is installed, which the action would use")
	}
	if got, outputs := j.runAction(map[string]string{"run": "exit 7"}); got.Status != 7 || outputs["binary"] != j.dir+"/ortrace" {
		t.Errorf("%+v, with the outputs %q", got, outputs)
	}
}

// TestActionlint lints the workflows of docs/ci.md against the action. Actionlint does not look
// into an action's steps, so those are also given to it as a reusable workflow with the same inputs.
func TestActionlint(t *testing.T) {
	fixture.Need(t, "actionlint")
	j := newJob(t)
	j.must(`mkdir -p .git .github/workflows && cp "$1/action.yml" .`, fixture.Path())
	a, inputs := readAction(t), map[string]any{}
	for name := range a.Inputs {
		inputs[name] = map[string]string{"type": "string"}
	}
	steps, err := yaml.Marshal(map[string]any{
		"on":   map[string]any{"workflow_call": map[string]any{"inputs": inputs}},
		"jobs": map[string]any{"action": map[string]any{"runs-on": "ubuntu-latest", "steps": a.Runs.Steps}},
	})
	if err != nil {
		t.Fatal(err)
	}
	j.write(".github/workflows/steps.yml", string(steps))
	recipes := regexp.MustCompile("(?s)```yaml\n(on: .*?)```").FindAllStringSubmatch(read(t, "docs", "ci.md"), -1)
	if len(recipes) == 0 {
		t.Fatal("docs/ci.md has no workflow")
	}
	for i, recipe := range recipes {
		// In a private repository, upload-sarif cannot read the run that it belongs to without this.
		if strings.Contains(recipe[1], "upload-sarif") {
			contains(t, recipe[1], "actions: read")
		}
		j.write(fmt.Sprintf(".github/workflows/%d.yml", i), strings.ReplaceAll(recipe[1], "ortrace/ortrace@main", "./"))
	}
	j.must(`actionlint`)
	// A misspelt input shows that it did read the action.
	contains(t, j.expect(1, `sed -i s/timeout:/time-out:/ .github/workflows/0.yml && actionlint`).Stdout, `"time-out" is not defined`)
}
