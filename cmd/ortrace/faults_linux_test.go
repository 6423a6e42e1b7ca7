//go:build amd64 || arm64

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
)

// await polls until a condition holds.
func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// background starts a command in a process group of its own, which is killed when the test ends.
func background(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if cmd.ProcessState == nil {
			_, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait()
		}
	})
	return cmd
}

func threadsIn(path string) int {
	tl, err := timeline.Read(path)
	if err != nil {
		return 0
	}
	return tl.Counts.Threads
}

func TestTraceOpensAfterTheWholeJobIsKilled(t *testing.T) {
	churn := fixture.Workload(t, "churn.cc")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		path := filepath.Join(fixture.Dir(t), "t")
		job := background(t, fixture.Ortrace(t), "run", "--backend", backend, "-o", path, "sh", "-c", `"$0" 100; exec sleep 100`, churn)
		// Nothing happens after churn's end, so only the periodic flush can bring it to the disk.
		await(t, "the file has every thread", func() bool { return threadsIn(path) == 102 })
		_, _ = syscall.Kill(-job.Process.Pid, syscall.SIGKILL), job.Wait()
		report := fixture.ReadReport(t, path)
		if report.Outcome.Kind != "unknown" || report.Counts.KeyDestructors != 400 || !strings.Contains(fmt.Sprint(report.Gaps), "cut short") {
			t.Errorf("%+v", report)
		}
	})
}

func TestLostEventsRaiseNoAlarm(t *testing.T) {
	fixture.NeedRoot(t)
	path := filepath.Join(fixture.Dir(t), "t")
	target := background(t, fixture.Workload(t, "churn.cc"), "1000000000")
	job := background(t, fixture.Ortrace(t), "attach", "--backend", "ebpf", "-o", path, strconv.Itoa(target.Process.Pid))
	await(t, "threads are traced", func() bool { return threadsIn(path) > 100 })
	var agent int
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", job.Process.Pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		_, _ = fmt.Sscan(string(children), &agent)
	}
	if agent == 0 {
		fixture.Missing(t, "this kernel does not list a process's children")
	}

	// With its reader stopped, the ring fills with the stacks and events of some ten thousand threads.
	_ = syscall.Kill(agent, syscall.SIGSTOP)
	from := switches(target.Process.Pid)
	defer func() { _ = syscall.Kill(agent, syscall.SIGCONT) }()
	await(t, "the ring is full", func() bool { return switches(target.Process.Pid) > from+40_000 })
	_, _ = syscall.Kill(agent, syscall.SIGCONT), job.Process.Signal(syscall.SIGINT)
	if err := job.Wait(); err != nil {
		t.Fatal(err)
	}
	if report := fixture.ReadReport(t, path); report.Counts.LostEvents == 0 || len(report.Alarms()) > 0 {
		t.Errorf("%d events lost, findings %+v", report.Counts.LostEvents, report.Findings)
	}
}

// switches counts how often a process's main thread has left the processor, which churn's does for each thread.
func switches(pid int) (total int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for _, rest := range strings.Split(string(status), "ctxt_switches:")[1:] {
		var n int
		_, _ = fmt.Sscan(rest, &n)
		total += n
	}
	return total
}
