//go:build linux

package corpus

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
)

// startReady starts a program, waits for its first line, and returns its pid.
func startReady(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return strconv.Itoa(cmd.Process.Pid)
}

// hangOf takes a snapshot, and returns the summary of its first alarm, or nothing.
func hangOf(t *testing.T, pid string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "snapshot.ortrace")
	fixture.Run(t, fixture.Ortrace(t), "snapshot", "--quiet", "-o", path, pid)
	if alarms := fixture.ReadReport(t, path).Alarms(); len(alarms) > 0 {
		return alarms[0].Summary
	}
	return ""
}

// awaitHang takes snapshots until the program has got to where it is stuck.
func awaitHang(t *testing.T, pid, says string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(hangOf(t, pid), says); {
		if time.Now().After(deadline) {
			t.Fatalf("no snapshot says %q", says)
		}
	}
}

func TestEverySnapshotFindsTheHang(t *testing.T) {
	t.Parallel()
	program := fixture.Build(t, source("stuck.c"))
	stuck := startReady(t, program, "poll")
	awaitHang(t, stuck, "in poll on pipe")
	for range 2 {
		if got := hangOf(t, stuck); !strings.Contains(got, "in poll on pipe") {
			t.Errorf("a later snapshot says %q", got)
		}
	}
	for _, how := range []string{"timed-poll", "sleep"} {
		slow := startReady(t, program, how)
		for range 3 {
			if got := hangOf(t, slow); got != "" {
				t.Errorf("%s: false alarm: %s", how, got)
			}
		}
	}
}

func TestParkedJavaThreads(t *testing.T) {
	t.Parallel()
	fixture.NeedRoot(t) // A JVM does not ask to be traced by anyone.
	dir := fixture.Dir(t)
	fixture.Run(t, fixture.Need(t, "javac"), "-d", dir, source("Stuck.java"))
	server := startReady(t, fixture.Need(t, "java"), "-cp", dir, "Stuck", "serve")
	awaitHang(t, startReady(t, "java", "-cp", dir, "Stuck"), "pool-1-thread-1")
	if got := hangOf(t, server); got != "" {
		t.Errorf("false alarm on a server at rest: %s", got)
	}
}
