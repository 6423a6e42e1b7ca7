package slow

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/trace"
)

// record returns the command that traces another, and its trace. Under ptrace it is an ordinary user's.
func record(t *testing.T, backend string, args ...string) (*exec.Cmd, string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	dir := fixture.Dir(t)
	path := filepath.Join(dir, "run.ortrace")
	first := []string{"run", "--quiet", "--timeout", "100s", "--backend", backend, "-o", path}
	cmd := exec.CommandContext(ctx, fixture.Ortrace(t), append(first, args...)...)
	cmd.Dir = dir
	if backend == "ptrace" && os.Geteuid() == 0 {
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd, path
}

func traced(t *testing.T, backend string, args ...string) string {
	t.Helper()
	cmd, path := record(t, backend, args...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return path
}

// spent sums a sample type over the samples that have a state, or any, and some functions, outermost first.
func spent(t *testing.T, path, sampleType, state string, functions ...string) (total time.Duration) {
	t.Helper()
	data, err := os.ReadFile(strings.TrimSuffix(path, ".ortrace") + ".pb.gz")
	if err != nil {
		t.Fatal(err)
	}
	p, err := profile.ParseData(data)
	if err != nil {
		t.Fatal(err)
	}
	index, err := p.SampleIndexByName(sampleType)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range p.Sample {
		left := functions
		for _, l := range slices.Backward(s.Location) {
			if len(left) > 0 && strings.Contains(l.Line[len(l.Line)-1].Function.Name, left[0]) {
				left = left[1:]
			}
		}
		if len(left) == 0 && (state == "" || s.HasLabel("state", state)) {
			total += time.Duration(s.Value[index])
		}
	}
	return total
}

func reports(t *testing.T, path, pattern string) {
	t.Helper()
	report := fixture.Run(t, fixture.Ortrace(t), "report", path)
	if !regexp.MustCompile(pattern).MatchString(strings.Join(strings.Fields(report), " ")) {
		t.Errorf("the report lacks %s:\n%s", pattern, report)
	}
}

// Without optimisation every frame needs the frame pointer, which /proc does not show of a sleeping thread.
func build(t *testing.T) string { return fixture.Build(t, "testdata/stops.cc", "-O0") }

func TestADestructorIsSplitThreeToOne(t *testing.T) {
	program := build(t)
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		// Waits for a processor fall unevenly, so computing is judged by the time on one.
		for mode, state := range map[string]string{"compute": "on-cpu", "sleep": "", "thread": ""} {
			var ratios []float64
			near := func(ratio float64) bool { return ratio > 2.7 && ratio < 3.3 }
			// A busy machine may keep ortrace from sampling for a while.
			for len(ratios) < 5 && !slices.ContainsFunc(ratios, near) {
				path := traced(t, backend, program, mode)
				first := spent(t, path, "teardown", state, "::~", "write_index")
				second := spent(t, path, "teardown", state, "::~", "close_files")
				ratios = append(ratios, float64(first)/float64(second))
			}
			if t.Logf("%s: %.2f", mode, ratios); !slices.ContainsFunc(ratios, near) {
				t.Errorf("%s: no ratio is within a tenth of 3", mode)
			}
		}
	})
}

func TestTheCriticalPathCrossesThreadsAndProcesses(t *testing.T) {
	program := build(t)
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		for mode, wait := range map[string]string{"join": `joining thread 2 "flusher"`, "child": `for stops \(pid \d+\)`} {
			path := traced(t, backend, program, mode)
			reports(t, path, `main waited [\d.]+ m?s `+wait+`, which spent [\d.]+ m?s in \w+ under write_index\.`)
			if got := spent(t, path, "critical", "", "write_index"); got < 200*time.Millisecond {
				t.Errorf("%s: write_index has %v of the critical path, and takes 300 ms", mode, got)
			}
		}
	})
}

func TestOutsideTeardownOnlyWhatIsAskedForIsSampled(t *testing.T) {
	program := build(t)
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		for _, e := range fixture.Events(t, traced(t, backend, program, "run")) {
			if _, exits := e.(*trace.Exit); exits {
				break
			}
			if s, ok := e.(*trace.Sample); ok {
				t.Fatalf("a sample at %v, before exit", s.Time)
			}
		}
		path := traced(t, backend, "--sample", "200", program, "run")
		if got := spent(t, path, "wall", "on-cpu", "running", "close_files"); got < 50*time.Millisecond {
			t.Errorf("close_files has %v, and computes for 100 ms", got)
		}
	})
}

func TestAGapSaysWhereSamplingIsRefused(t *testing.T) {
	reports(t, traced(t, "ptrace", build(t), "undumpable"), "some stacks are not sampled.*permission denied")
}

func TestRedisIsSlowToStopForItsSave(t *testing.T) {
	server := fixture.Need(t, "redis-server")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		dir := fixture.Dir(t)
		socket, pidFile := filepath.Join(dir, "s"), filepath.Join(dir, "pid")
		cmd, path := record(t, backend, server, "--port", "0", "--unixsocket", socket, "--pidfile", pidFile,
			"--save", "3600 1", "--enable-debug-command", "yes")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		conn, err := net.Dial("unix", socket)
		for limit := time.Now().Add(time.Minute); err != nil && time.Now().Before(limit); {
			time.Sleep(10 * time.Millisecond)
			conn, err = net.Dial("unix", socket)
		}
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "DEBUG POPULATE 400000 key 100\r\n")
		if reply, err := bufio.NewReader(conn).ReadString('\n'); reply != "+OK\r\n" {
			t.Fatalf("the server replied %q, %v", reply, err)
		}
		text, _ := os.ReadFile(pidFile)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil || syscall.Kill(pid, syscall.SIGTERM) != nil || cmd.Wait() != nil {
			t.Fatalf("the server with the pid %q did not stop well", text)
		}

		// Debian's redis-server is a link to redis-check-rdb.
		reports(t, path, `^redis-server \(pid .* Critical path of .* rdbSave\b`)
		if save, all := spent(t, path, "critical", "", "rdbSave"), spent(t, path, "critical", ""); save < all/2 {
			t.Errorf("the save has %v of the critical path's %v", save, all)
		}
	})
}
