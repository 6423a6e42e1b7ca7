package cirun

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

func TestCTestWithoutPrivileges(t *testing.T) {
	fixture.Need(t, "cmake")
	j := newJob(t)
	if j.sh(`echo '#include <gtest/gtest.h>' | c++ -E -xc++ - >/dev/null`).Status != 0 {
		fixture.Missing(t, "googletest is not installed: install libgtest-dev")
	}
	j.must(`cp -R "$1" src && cp "$2" ortrace && chmod -R a+rX src ortrace`, fixture.Path("oracles", "cirun", "testdata", "suite"), fixture.Ortrace(t))
	if os.Geteuid() == 0 {
		const nobody = 65534
		j.user, j.env = &syscall.Credential{Uid: nobody, Gid: nobody}, append(j.env, "HOME="+j.dir)
	}
	j.must(`cmake -S src -B build -DCMAKE_CXX_FLAGS='-O1 -g1' && cmake --build build -j2`)

	// The runner's status is thrown away, so only the finding can fail the job.
	got := j.expect(123, `./ortrace run -o suite.ortrace --fail-on error -- sh -c 'cd build; ctest -j2; true'`)
	contains(t, got.Stdout, "1 tests failed out of 50")
	report := fixture.ReadReport(t, filepath.Join(j.dir, "suite.ortrace"))
	if len(report.Findings) != 1 || report.Backend != "ptrace" || report.Counts.Processes < 52 {
		t.Fatalf("want one finding among more than 50 processes, traced with ptrace:\n%s", got.Stderr)
	}
	const culprit = "/registry_test --gtest_filter=Registry.CountsASession"
	if f := report.Findings[0]; f.Class != "static-order" || f.Severity != "error" || !strings.Contains(strings.Join(f.Command, " "), culprit) {
		t.Errorf("the finding is %+v", f)
	}
	contains(t, got.Stderr, culprit)
	if failed := failures(t, j.must(`./ortrace report --format junit suite.ortrace`)); len(failed) != 1 || !strings.HasPrefix(failed[0], "ortrace.static-order registry_test") {
		t.Errorf("the failed cases are %q", failed)
	}

	// The launcher recipe of docs/ci.md. CMake has had the first variable since 3.29.
	j.must(`variable=CMAKE_TEST_LAUNCHER
		cmake --help-variable $variable >/dev/null 2>&1 || variable=CMAKE_CROSSCOMPILING_EMULATOR
		cmake -B build -S src "-D$variable=$PWD/ortrace;run;--quiet;--reraise;--fail-on;error;--" && cmake --build build -j2`)
	contains(t, j.expect(8, `cd build && ctest -j2 -R 'Registry|DeathTest'`).Stdout, "1 tests failed out of 4")
	if failed := failures(t, j.must(`./ortrace report --format junit build`)); len(failed) != 1 || !strings.Contains(failed[0], report.Findings[0].Fingerprint) {
		t.Errorf("with a launcher, the failed cases are %q", failed)
	}
}
