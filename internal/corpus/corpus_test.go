//go:build linux

package corpus

import (
	"cmp"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// TestCases has the subtests CASE/TOOLCHAIN/BACKEND.
func TestCases(t *testing.T) {
	t.Parallel()
	for _, c := range loadCases(t) {
		if c.Slow && !full() {
			continue
		}
		t.Run(c.name(), func(t *testing.T) {
			t.Parallel()
			for _, tc := range c.toolchains() {
				t.Run(tc.name, func(t *testing.T) {
					dir := c.build(t, tc)
					fixture.EachBackend(t, func(t *testing.T, backend string) { c.check(t, dir, backend, tc) })
				})
			}
		})
	}
}

// check traces the case's programs and judges their reports. Both back ends trace the bug. Outside a full run,
// they take turns at the twins.
func (c testCase) check(t *testing.T, dir, backend string, tc toolchain) {
	turn := []string{"ptrace", "ebpf"}[crc32.ChecksumIEEE([]byte(tc.name+c.name()))%2]
	withTwin := full() || c.Class == correct || backend == turn || os.Geteuid() != 0 || fixture.Emulated()
	flags := append([]string{"--backend", backend}, c.Flags...)
	if c.NativeRate > 0 {
		flags = append(flags, "--shake", "--repeat", "5")
		backend = "ptrace" // Only it can hold a thread, whichever back end was asked for.
	}
	trace := func(program, timeout string, judge func(fixture.Report) error) {
		run := fixture.TraceIn(t, dir, append(flags, "--timeout", timeout, "--", filepath.Join(dir, program))...)
		traced := backend
		if run.Report.Prove.Run > 1 {
			traced = "ptrace" // Only it can watch memory.
		}
		if err := cmp.Or(judgeRun(run, traced), judge(run.Report)); err != nil {
			t.Errorf("%s: %v\n%s\n\n%s", program, err, c.Summary, run.Stderr)
		}
	}
	if c.Class != correct {
		timeout := "60s"
		if c.Outcome == "hang" {
			timeout = "2s"
		}
		trace("bad", timeout, func(r fixture.Report) error { return c.judgeBad(r, tc.strip) })
	}
	if c.Class != noFinding && withTwin {
		trace("good", "60s", func(r fixture.Report) error { return judgeQuiet(r, "exit0") })
	}
}

// TestShake is not parallel: how often a race is won depends on the load.
func TestShake(t *testing.T) {
	const runs, want = 20, 19
	c := loadCase(t, fixture.Path("testdata", "cases", "unload_heartbeat_race"))
	dir := c.build(t, toolchains[0])
	shake := func(program string) fixture.Traced {
		return fixture.Trace(t, "--shake", "--timeout", "60s", "--", filepath.Join(dir, program))
	}
	explained := 0
	for range runs {
		bad := shake("bad")
		if err := cmp.Or(judgeRun(bad, "ptrace"), c.judgeBad(bad.Report, false)); err != nil {
			t.Logf("bad: %v\n%s", err, bad.Stderr)
		} else {
			explained++
		}
		good := shake("good")
		if err := cmp.Or(judgeRun(good, "ptrace"), judgeQuiet(good.Report, "exit0")); err != nil {
			t.Errorf("good: %v\n%s", err, good.Stderr)
		}
	}
	t.Logf("%d of %d shaken runs failed and were explained", explained, runs)
	if explained < want {
		t.Errorf("want at least %d", want)
	}
}
