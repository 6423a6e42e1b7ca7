//go:build linux

package corpus

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/ortrace/ortrace/internal/fixture"
)

// TestNamesAfterwards traces a case as it was built, and again with its symbols moved to debug files.
func TestNamesAfterwards(t *testing.T) {
	t.Parallel()
	some := []string{"unload_key_destructor", "lazy_logger_order", "tls_used_by_key_destructor", "pool_joins_itself"}
	for _, c := range loadCases(t) {
		steady := c.Class != correct && c.Class != noFinding && c.NativeRate == 0 && len(c.Flags) == 0 && !c.inField()
		// The closure of a Rust thread is found only while recording, and musl-gcc links without a build id.
		steady = steady && !slices.Contains(c.Needs, "rustc") && !slices.Contains(c.Needs, "musl-gcc")
		if !steady || !full() && !slices.Contains(some, c.name()) {
			continue
		}
		t.Run(c.name(), func(t *testing.T) {
			t.Parallel()
			dir, debug := fixture.Dir(t), fixture.Dir(t)
			c.need(t)
			fixture.Run(t, "sh", filepath.Join(c.dir, "build.sh"), dir)
			timeout := map[bool]string{true: "2s", false: "60s"}[c.Outcome == "hang"]
			args := []string{"--quiet", "--backend", "ptrace", "--timeout", timeout, "--", filepath.Join(dir, "bad")}
			want := verdicts(fixture.TraceIn(t, dir, args...).Report)

			stripInto(t, dir, debug)
			stripped := fixture.TraceIn(t, dir, args...)
			if err := os.RemoveAll(dir); err != nil {
				t.Fatal(err)
			}
			named := filepath.Join(debug, "named.ortrace")
			fixture.Run(t, fixture.Ortrace(t), "symbolize", "--debug-dir", debug, "-o", named, stripped.Path)
			if diff := cmp.Diff(want, verdicts(fixture.ReadReport(t, named))); diff != "" || len(want) == 0 {
				t.Errorf("with names afterwards (-want +got):\n%s", diff)
			}
			if slices.Contains(some, c.name()) && slices.Equal(want, verdicts(stripped.Report)) {
				t.Error("stripping cost no name")
			}
		})
	}
}

func verdicts(report fixture.Report) (lines []string) {
	for _, f := range report.Alarms() {
		lines = append(lines, fmt.Sprintf("%s %s %q", f.Class, f.Fingerprint, f.Parties))
	}
	return lines
}

// stripInto strips the binaries in a directory, and keeps their debug files in another.
func stripInto(t *testing.T, dir, debug string) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range paths {
		if file, err := elf.Open(path); err == nil {
			file.Close()
			kept := filepath.Join(debug, filepath.Base(path)+".debug")
			fixture.Run(t, fixture.Need(t, "objcopy"), "--only-keep-debug", path, kept)
			fixture.Run(t, fixture.Need(t, "strip"), path)
		}
	}
}
