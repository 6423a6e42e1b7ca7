//go:build linux

package corpus

import (
	"bytes"
	"encoding/json"
	"go/version"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/analysis/diagnose"
)

// The values of "class" that name no finding.
const (
	correct   = "none"       // there is only a good program
	noFinding = "no-finding" // there is only a bad program, whose failure is not ortrace's to explain
)

// A testCase is a folder with a build.sh and a case.json.
type testCase struct {
	dir string

	Summary    string   `json:"summary"`
	Class      string   `json:"class"`
	AlsoFair   []string `json:"also_fair"`
	Outcome    string   `json:"outcome"`
	MustName   []string `json:"must_name"`
	Needs      []string `json:"needs"`
	NativeRate float64  `json:"native_rate"`
	Stripped   string   `json:"stripped"`
	Flags      []string `json:"flags"`
	Source     string   `json:"source"`
	Slow       bool     `json:"slow"`
	Missed     string   `json:"missed"`
	Resembles  []string `json:"resembles"`
	// NotWith gives the reason for each toolchain or processor that is left out.
	NotWith map[string]string `json:"not_with"`
}

func (c testCase) name() string { return filepath.Base(c.dir) }

func loadCase(t *testing.T, dir string) testCase {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "case.json"))
	if err != nil {
		t.Fatal(err)
	}
	c := testCase{dir: dir}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&c); err != nil {
		t.Fatalf("%s: %v", dir, err)
	}
	return c
}

func loadCases(t *testing.T) []testCase {
	t.Helper()
	var cases []testCase
	for _, root := range []string{"cases", "field", "healthy/crashes"} {
		root = fixture.Path("testdata", root)
		entries, err := os.ReadDir(root)
		if err != nil {
			t.Fatal(err)
		}
		for _, entry := range entries {
			cases = append(cases, loadCase(t, filepath.Join(root, entry.Name())))
		}
	}
	return cases
}

// need ends the test unless this machine can build the case and show its bug.
func (c testCase) need(t *testing.T) {
	t.Helper()
	if reason := c.NotWith[runtime.GOARCH]; reason != "" {
		t.Skip(reason)
	}
	for _, need := range c.Needs {
		if pkg, ok := strings.CutPrefix(need, "apt:"); ok {
			needPackage(t, pkg)
			continue
		}
		switch need {
		case "ort":
			fixture.ORT(t)
		case "m32":
			fixture.NeedM32(t)
		case "musl-gcc", "rustc", "node":
			fixture.Need(t, need)
		case "glibc<2.41":
			libc := strings.TrimSpace(fixture.Run(t, "getconf", "GNU_LIBC_VERSION"))
			// A glibc version orders like a Go version.
			if version.Compare(strings.Replace(libc, "glibc ", "go", 1), "go2.41") >= 0 {
				t.Skipf("%s lets only one thread run exit", libc)
			}
		default:
			t.Fatalf("unknown need %q", need)
		}
	}
}

func needPackage(t *testing.T, pkg string) {
	t.Helper()
	status := fixture.Exec(t, fixture.Need(t, "dpkg-query"), "-W", "-f", "${db:Status-Status}", pkg)
	if !strings.HasPrefix(status.Stdout, "installed") {
		fixture.Missing(t, "Debian's package "+pkg+" is not installed")
	}
}

// inField reports a case that is modelled on a real library or report. It is built in the one way that shows its bug.
func (c testCase) inField() bool { return filepath.Base(filepath.Dir(c.dir)) == "field" }

func TestEveryClassHasThreeCases(t *testing.T) {
	count := map[string]int{}
	for _, c := range loadCases(t) {
		if !c.inField() {
			count[c.Class]++
		}
		if c.Summary == "" || c.Outcome == "" {
			t.Errorf("%s lacks a summary or an outcome", c.name())
		}
		if c.Class != correct && c.Class != noFinding && len(c.MustName) == 0 {
			t.Errorf("%s names no party", c.name())
		}
	}
	for class, n := range count {
		if n < 3 {
			t.Errorf("class %q has %d cases, want at least 3", class, n)
		}
	}
}

// TestCases is what shows that these neighbours raise nothing.
func TestEveryClassHasAnInnocentNeighbour(t *testing.T) {
	neighbours := map[string]int{}
	for _, c := range loadCases(t) {
		for _, class := range c.Resembles {
			neighbours[class]++
			if c.Class != correct && c.Class != noFinding {
				t.Errorf("%s is no innocent neighbour of %s: it expects %s", c.name(), class, c.Class)
			}
		}
	}
	for _, class := range diagnose.Classes() {
		if neighbours[class] == 0 {
			t.Errorf("no innocent case resembles %s", class)
		}
		delete(neighbours, class)
	}
	for class := range neighbours {
		t.Errorf("a case resembles %s, which is no class", class)
	}
}
