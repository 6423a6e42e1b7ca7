package cirun

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/ortrace/ortrace/internal/fixture"
)

var formats = []string{"text", "json", "markdown", "junit", "sarif", "suppressions"}

func TestReportNeedsOnlyTheTrace(t *testing.T) {
	j := newJob(t)
	j.buildPlugin()
	j.expect(139, `ortrace run -o first.ortrace -- bin/host`)
	before := map[string]string{}
	for _, format := range formats {
		before[format] = j.must(`ortrace report --format $1 first.ortrace`, format)
		contains(t, before[format], "cache_release")
	}
	j.must(`mkdir elsewhere && mv first.ortrace elsewhere/copy && rm -r bin src`)
	for _, format := range formats {
		if after := j.must(`cd elsewhere && ortrace report --source-dir .. --format $1 copy`, format); after != before[format] {
			t.Errorf("the %s report was\n%s\nand is now\n%s", format, before[format], after)
		}
	}
}

func TestSARIFFromAnotherCheckout(t *testing.T) {
	j := newJob(t)
	j.buildPlugin()
	j.expect(139, `ortrace run -o t.ortrace -- bin/host`)
	log, err := sarif.FromBytes([]byte(j.must(`mkdir -p clone/.git && mv src clone && cd clone/src && ortrace report --format sarif ../../t.ortrace`)))
	if err == nil {
		err = log.Validate()
	}
	if err != nil || len(log.Runs[0].Results) != 1 {
		t.Fatalf("%v: %+v", err, log)
	}
	if at := log.Runs[0].Results[0].Locations[0].PhysicalLocation; *at.ArtifactLocation.URI != "src/cache.c" || *at.Region.StartLine != 6 {
		t.Errorf("the result is at %s:%d, want src/cache.c:6", *at.ArtifactLocation.URI, *at.Region.StartLine)
	}
}

func TestFingerprintsGroupManyTraces(t *testing.T) {
	j := newJob(t)
	j.buildPlugin()
	j.must(`mkdir week && ortrace run -o week/1.ortrace -- sh -c 'bin/host; bin/host; true' && ortrace run -o week/healthy.ortrace -- true`)
	j.expect(139, `ortrace run -o week/2.ortrace --backend ptrace -- bin/host`)
	j.must(`sed -i '1i\\n\nint padding[4096] = {1};\nint added(int i) { return padding[i]; }' src/cache.c src/main.c && mkdir moved && mv src bin moved`)
	j.dir = filepath.Join(j.dir, "moved")
	j.compilePlugin("-O0")
	j.expect(139, `ortrace run -o ../week/3.ortrace -- bin/host`)
	j.must(`sed -i s/cache_release/pool_release/ src/cache.c`)
	j.compilePlugin("-O2")
	j.expect(139, `ortrace run -o ../week/other.ortrace -- bin/host`)
	j.dir = filepath.Dir(j.dir)

	j.expect(123, `ortrace report --fail-on error week`)
	j.write("week/0.ortrace", "not a trace")
	got := j.expect(125, `ortrace report --format json week/*.ortrace absent week/1.ortrace`)
	var digest struct {
		Traces []struct {
			Path, Error string
			Failures    []any
		}
		Findings []struct {
			Count       int
			Occurrences []struct{ Trace string }
		}
	}
	if err := json.Unmarshal([]byte(got.Stdout), &digest); err != nil || len(digest.Traces) != 7 || len(digest.Findings) != 2 {
		t.Fatalf("%v in:\n%s", err, got.Stdout)
	}
	var where []string
	for _, o := range digest.Findings[0].Occurrences {
		where = append(where, o.Trace)
	}
	if digest.Findings[0].Count != 4 || !slices.Equal(where, []string{"week/1.ortrace", "week/2.ortrace", "week/3.ortrace"}) || digest.Traces[0].Error == "" {
		t.Errorf("%+v", digest)
	}
	if len(digest.Traces[1].Failures) > 0 {
		t.Errorf("the second process with the same bug has no finding: %+v", digest.Traces[1])
	}
	contains(t, got.Stderr, "ortrace: week/0.ortrace: not an ortrace trace\n", "absent: no such file")
	for _, format := range []string{"text", "markdown", "junit", "sarif"} {
		contains(t, j.expect(125, `ortrace report --format $1 week`, format).Stdout, "4 times in 3 of 5 traces", "week/3.ortrace", "week/0.ortrace")
	}
}

func TestFailuresWithNoFinding(t *testing.T) {
	j := newJob(t)
	j.write("crash.c", "#include <stdlib.h>\nint main(void) { abort(); }\n")
	j.write("known", "crash:^crash$\n")
	j.must(`cc -g crash.c -o crash && mkfifo never`)
	for _, c := range []struct {
		run, flags string
		status     int
		failed     string
	}{
		{"./crash", "", 134, "ortrace.crash ./crash"},
		{"./crash", "--suppressions known", 134, "ortrace.crash ./crash"},
		{"sh -c './crash; true'", "", 0, "ortrace.crash ./crash"},
		{"sh -c './crash; true'", "--suppressions known", 0, ""},
		{`sh -c 'sh -c "kill -ABRT \$\$"; true'`, "", 0, "ortrace.crash sh -c 'kill -ABRT $$'"},
		{"--timeout 200ms cat never", "", 124, "ortrace.timeout cat never"},
		{"false", "", 1, "ortrace.status false"},
		{"true", "", 0, ""},
	} {
		j.expect(c.status, `ortrace run -o t --fail-on warning `+c.run)
		if got := strings.Join(failures(t, j.must(`ortrace report --format junit t `+c.flags)), "; "); got != c.failed {
			t.Errorf("%s %s: the failed cases are %q, want %q", c.run, c.flags, got, c.failed)
		}
		if page := j.must(`ortrace report --format markdown t ` + c.flags); strings.Contains(page, "### failure") != (c.failed != "") {
			t.Errorf("%s %s: the page is:\n%s", c.run, c.flags, page)
		}
	}
}

func TestSuppressions(t *testing.T) {
	j := newJob(t)
	j.buildPlugin()
	j.write("runner", "echo ran; bin/host; true")
	j.expect(123, `ortrace run -o t --fail-on error -- sh runner`)
	printed := j.must(`ortrace report --format suppressions t`)
	contains(t, printed, "\ncode-unloaded:^cache_release$\n")
	j.write("printed", printed)
	j.write("typed", "\ufeff# known\r\n\r\n  Code-Unloaded : libcache*.so \r\nkey-leak:gone\r\n")

	j.must(`ortrace report --fail-on warning --suppressions printed t`)
	got := j.expect(0, `ortrace run -o t --fail-on error --repeat 2 --suppressions typed -- sh runner`)
	contains(t, got.Stderr, "Suppressed 1 finding.", "Unused suppression: typed:4: key-leak:gone\n")
	if got.Stdout != "ran\nran\n" || strings.Contains(got.Stderr, "[code-unloaded]") {
		t.Errorf("%+v", got)
	}
	var report fixture.Report
	if err := json.Unmarshal([]byte(j.must(`ortrace report --format json --suppressions typed t`)), &report); err != nil || report.Suppressed != 1 || len(report.Findings) != 0 {
		t.Errorf("%v: %+v", err, report)
	}
	if failed := failures(t, j.must(`ortrace report --format junit --suppressions typed t`)); len(failed) > 0 {
		t.Errorf("the failed cases are %q", failed)
	}
	j.expect(139, `ortrace run -o t --fail-on error --suppressions typed -- bin/host`)

	j.write("wrong", "# known\ncode-unloded:x\n")
	got = j.expect(125, `ortrace run --suppressions wrong -- sh runner`)
	if contains(t, got.Stderr, `wrong:2: unknown class "code-unloded"; the nearest is "code-unloaded"`); got.Stdout != "" {
		t.Error("the command started")
	}
}

func TestRunOnGitHub(t *testing.T) {
	j := newJob(t)
	j.buildPlugin()
	j.env = append(j.env, "GITHUB_ACTIONS=true", "GITHUB_WORKSPACE="+j.dir, "GITHUB_STEP_SUMMARY="+filepath.Join(j.dir, "summary"))
	j.must(`ortrace run -o t --quiet -- true && test ! -e summary`)

	const name = "::error::a\n::warning::b ##[error]c"
	got := j.expect(139, `cp bin/host "bin/$1" && ortrace run -- sh -c 'printf out; exec "$0" "$1"' "bin/$1" "$1"`, name)
	var commands []string
	for line := range strings.Lines(got.Stderr) {
		if strings.HasPrefix(strings.TrimSpace(line), "::") || strings.Contains(line, "##[") {
			commands = append(commands, line)
		}
	}
	if got.Stdout != "out" || len(commands) != 1 || !strings.Contains(commands[0], ",file=src/cache.c,line=6::") {
		t.Errorf("standard output is %q, and the commands are %q", got.Stdout, commands)
	}
	contains(t, j.must(`cat summary`), "## ortrace: 1 error\n", "`cache_release`")
	contains(t, j.expect(3, `GITHUB_STEP_SUMMARY=absent/summary ortrace run -- sh -c 'exit 3'`).Stderr, "cannot add to the step summary")
}
