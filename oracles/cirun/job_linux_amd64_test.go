package cirun

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	prow "github.com/GoogleCloudPlatform/testgrid/metadata/junit"

	"github.com/ortrace/ortrace/internal/fixture"
)

// job is a directory and an environment in which commands run, with ortrace on the PATH.
type job struct {
	t    *testing.T
	dir  string
	env  []string
	user *syscall.Credential
}

func newJob(t *testing.T) *job {
	t.Helper()
	// These tests may run in a CI job themselves.
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GITHUB_") || strings.HasPrefix(entry, "CI_PROJECT_DIR=")
	})
	return &job{t: t, dir: fixture.Dir(t), env: append(env, "PATH="+filepath.Dir(fixture.Ortrace(t))+":"+os.Getenv("PATH"))}
}

// sh runs a script, with the arguments as $1 and on.
func (j *job) sh(script string, args ...string) fixture.Result {
	j.t.Helper()
	ctx, cancel := context.WithTimeout(j.t.Context(), 10*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = j.dir, j.env, &stdout, &stderr
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Credential: j.user}, 10*time.Second
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		j.t.Fatalf("%s: %v\n%s%s", script, err, &stdout, &stderr)
	}
	return fixture.Result{Status: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// expect runs a script that has to end with a status.
func (j *job) expect(status int, script string, args ...string) fixture.Result {
	j.t.Helper()
	got := j.sh(script, args...)
	if got.Status != status {
		j.t.Fatalf("%s exited with %d, want %d:\n%s%s", script, got.Status, status, got.Stdout, got.Stderr)
	}
	return got
}

// must runs a script that has to succeed, and returns its standard output.
func (j *job) must(script string, args ...string) string {
	j.t.Helper()
	return j.expect(0, script, args...).Stdout
}

func (j *job) write(name, content string) {
	j.t.Helper()
	if err := os.WriteFile(filepath.Join(j.dir, name), []byte(content), 0o644); err != nil {
		j.t.Fatal(err)
	}
}

// buildPlugin copies a host and a plugin to src, and builds bin/host, which dies of cache_release being unloaded.
func (j *job) buildPlugin() {
	j.t.Helper()
	fixture.Need(j.t, "cc")
	j.must(`mkdir -p src bin && cp "$1"/*.c src`, fixture.Path("testdata", "cases", "unload_key_destructor"))
	j.compilePlugin("-O2")
}

func (j *job) compilePlugin(flags string) {
	j.t.Helper()
	j.must(`cc $1 -g -pthread -shared -fPIC src/cache.c -o bin/libcache.so &&
		cc $1 -g -pthread -DPLUGIN="\"$PWD/bin/libcache.so\"" src/main.c -ldl -o bin/host`, flags)
}

// failures returns the failed cases of a JUnit report, each as "CLASS NAME".
func failures(t *testing.T, xml string) []string {
	t.Helper()
	suites, err := prow.Parse([]byte(xml))
	if err != nil || len(suites.Suites) != 1 || len(suites.Suites[0].Results) == 0 {
		t.Fatalf("%v in:\n%s", err, xml)
	}
	var failed []string
	for _, r := range suites.Suites[0].Results {
		if r.Failure != nil {
			failed = append(failed, r.ClassName+" "+r.Name)
		}
	}
	return failed
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}
