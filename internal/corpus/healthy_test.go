//go:build linux

package corpus

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// A program prepares a real, correct program and returns its command line.
type program func(t *testing.T) []string

func source(name string) string { return fixture.Path("testdata", "healthy", name) }

func installed(tool string, args ...string) program {
	return func(t *testing.T) []string { return append([]string{fixture.Need(t, tool)}, args...) }
}

// onNumbers runs a tool on a file that is long enough for it to start its threads.
func onNumbers(tool string, args ...string) program {
	return func(t *testing.T) []string {
		var text []byte
		for i := range 300_000 {
			text = fmt.Appendln(text, i*7919%1_000_003)
		}
		path := filepath.Join(fixture.Dir(t), "numbers")
		if err := os.WriteFile(path, text, 0o644); err != nil {
			t.Fatal(err)
		}
		return append(installed(tool, args...)(t), path)
	}
}

// compiled builds a source file against the library that flags name and pkg provides.
func compiled(compiler, name, pkg string, flags ...string) program {
	return func(t *testing.T) []string {
		probe := append([]string{"-shared", "-xc", os.DevNull, "-o", "probe.so"}, flags...)
		if fixture.Exec(t, fixture.Need(t, compiler), probe...).Status != 0 {
			fixture.Missing(t, pkg+" is not installed")
		}
		return []string{fixture.BuildWith(t, compiler, source(name), append(flags, "-O1")...)}
	}
}

// built runs a compiler that takes "-o OUTPUT SOURCE" after args.
func built(name, tool string, args ...string) program {
	return func(t *testing.T) []string {
		out := filepath.Join(fixture.Dir(t), "program")
		fixture.Run(t, "env", append(append([]string{"CGO_ENABLED=1", fixture.Need(t, tool)}, args...), "-o", out, source(name))...)
		return []string{out}
	}
}

var healthy = []struct {
	name    string
	program program
	threads int // the least that the trace has to hold, so that seeing nothing does not pass
}{
	{"python", installed("python3", source("daemons.py")), 5},
	{"node", installed("node", source("workers.js")), 4},
	{"java", func(t *testing.T) []string {
		dir := fixture.Dir(t)
		fixture.Run(t, fixture.Need(t, "javac"), "-d", dir, source("Pools.java"))
		return installed("java", "-cp", dir, "Pools")(t)
	}, 5},
	{"perl", installed("perl", source("threads.pl")), 4},
	{"go-cgo", built("cgo/main.go", "go", "build"), 4},
	{"rust", built("scoped.rs", "rustc", "--edition=2021", "-O", "-g"), 5},
	{"googletest", compiled("g++", "suite.cc", "libgtest-dev", "-lgtest"), 2},
	{"libgomp", compiled("gcc", "openmp.c", "libgomp", "-fopenmp"), 4},
	{"libomp", compiled("clang", "openmp.c", "libomp-dev", "-fopenmp"), 4},
	{"onetbb", compiled("g++", "tbb.cc", "libtbb-dev", "-ltbb"), 2},
	{"git", func(t *testing.T) []string {
		fixture.Need(t, "git")
		return installed("sh", source("git.sh"))(t)
	}, 6},
	{"xz", onNumbers("xz", "-T2", "-0", "--block-size=256KiB", "-c"), 2},
	{"zstd", onNumbers("zstd", "-T2", "-q", "-c"), 2},
	{"sort", onNumbers("sort", "--parallel=2", "-S", "64M", "-n"), 2},
	{"openssl", onNumbers("openssl", "dgst", "-sha256"), 1},
	{"gcc", installed("gcc", "-S", "-o", "-", source("openmp.c")), 2},
}

// TestHealthy has the subtests PROGRAM/BACKEND.
func TestHealthy(t *testing.T) {
	t.Parallel()
	for _, h := range healthy {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			command := h.program(t)
			want := fixture.Exec(t, command[0], command[1:]...)
			if want.Status != 0 || want.Stdout == "" {
				t.Fatalf("untraced: status %d and %d bytes of output\n%s", want.Status, len(want.Stdout), want.Stderr)
			}
			fixture.EachBackend(t, func(t *testing.T, backend string) {
				run := fixture.Trace(t, append([]string{"--backend", backend, "--timeout", "90s", "--"}, command...)...)
				if err := cmp.Or(judgeRun(run, backend), judgeQuiet(run.Report, "exit0")); err != nil {
					t.Errorf("%v\n%s", err, run.Stderr)
				}
				if run.Stdout != want.Stdout {
					t.Errorf("standard output is\n%.500q\nbut untraced it is\n%.500q", run.Stdout, want.Stdout)
				}
				if !strings.Contains(run.Stderr, want.Stderr) {
					t.Errorf("standard error is\n%s\nwhich lacks the untraced\n%s", run.Stderr, want.Stderr)
				}
				if got := run.Report.Counts.Threads; got < h.threads {
					t.Errorf("the trace has %d threads, want at least %d", got, h.threads)
				}
			})
		})
	}
}
