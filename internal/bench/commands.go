//go:build linux

package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
)

// job is a whole command, as a CI job would run it.
type job struct {
	name string
	args []string
	// processes is the least number that its trace must hold.
	processes int
	// status is its exit status as a shell gives it.
	status int
	// peer is the tool that people would use for it, if that is not strace.
	peer []string
}

// commands times jobs of many short processes or large libraries, from the start of ortrace to its end.
func (b *bench) commands() {
	jobs := []job{
		{name: "A shell loop of 300 `/bin/true`", args: []string{"sh", "-c", "for i in $(seq 300); do /bin/true; done"}, processes: 301},
		{name: "`node -e 1`", args: []string{"node", "-e", "1"}, processes: 1},
		{
			name: "A crash in CPython", args: []string{"/usr/bin/python3", "-c", "import ctypes; ctypes.string_at(8, 1)"},
			processes: 1, status: 139, peer: []string{"gdb", "-nx", "-batch", "-ex", "run", "-ex", "bt", "--args"},
		},
	}
	if prefix := os.Getenv("ORT_PYTHON_ROOT"); prefix != "" {
		jobs = append(jobs, job{name: "`import onnxruntime`", args: []string{prefix + "/bin/python3", "-c", "import onnxruntime"}, processes: 1})
	}
	jobs = append(jobs, b.projectJobs()...)

	rounds := min(b.pairs, 7)
	heading(fmt.Sprintf("Whole commands: medians of %d", rounds), slices.Concat([]string{"Work", "Untraced", "Peer"}, b.backends)...)
	for _, j := range jobs {
		peer := []string{"strace", "-f", "-o", b.path("strace")}
		if j.peer != nil {
			peer = j.peer
		}
		if !installed(j.args[0]) || !installed(peer[0]) {
			continue
		}
		times := make([][]float64, 2+len(b.backends))
		for range rounds {
			times[0] = append(times[0], timed(j.args, j.status))
			times[1] = append(times[1], timed(slices.Concat(peer, j.args), anyStatus))
			for i, backend := range b.backends {
				times[2+i] = append(times[2+i], timed(b.traced(backend, j.args...), j.status))
				b.expectProcesses(j.processes)
			}
		}
		untraced := quantile(times[0], 0.5)
		fmt.Printf("| %s | %.2f s | %s", j.name, untraced, peer[0])
		for i, column := range times[1:] {
			if i > 0 {
				fmt.Print(" |")
			}
			fmt.Printf(" %.2f s (%.2fx)", quantile(column, 0.5), quantile(column, 0.5)/untraced)
		}
		fmt.Println(" |")
	}
}

// projectJobs makes a small C project, and returns its build and its tests.
func (b *bench) projectJobs() []job {
	const sources, tests = 100, 200
	dir := b.path("project")
	must(0, os.Mkdir(dir, 0o755))
	write := func(name, text string) { must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)) }
	source := string(must(os.ReadFile("testdata/workloads/steady.c")))
	for i := range sources {
		write(fmt.Sprintf("unit%d.c", i), source)
	}
	write("Makefile", "CFLAGS = -O2 -g\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n")
	var list strings.Builder
	test := b.build("suite", "../healthy/suite.cc", "-lgtest")
	for i := range tests {
		fmt.Fprintf(&list, "add_test(test%d %s)\n", i, test)
	}
	write("CTestTestfile.cmake", list.String())
	return []job{
		{name: fmt.Sprintf("`make -j2` of %d files", sources), args: []string{"make", "-sB", "-j2", "-C", dir}, processes: 3 * sources},
		{name: fmt.Sprintf("`ctest -j2` of %d tests", tests), args: []string{"ctest", "-Q", "-j2", "--test-dir", dir}, processes: tests},
	}
}

// growth runs the same work at ten times the size.
func (b *bench) growth() {
	forks, opener := b.build("forks", "forks.c", "-ldl"), b.build("libraries", "libraries.c", "-ldl")
	content := must(os.ReadFile(b.build("library.so", "handlers.c", "-shared", "-fPIC")))
	libraries := make([]string, 2000)
	for i := range libraries {
		libraries[i] = b.path(fmt.Sprintf("lib%d.so", i))
		must(0, os.WriteFile(libraries[i], content, 0o755))
	}
	heading("Ten times the size, once each", slices.Concat([]string{"Work", "Untraced"}, b.backends)...)
	row := func(name string, processes int, args ...string) {
		fmt.Printf("| %s | %.2f s |", name, timed(args, 0))
		for _, backend := range b.backends {
			begun := time.Now()
			peak := peakMemory(b.traced(backend, args...))
			fmt.Printf(" %.2f s, %d MB |", time.Since(begun).Seconds(), peak>>20)
			b.expectProcesses(processes)
		}
		fmt.Println()
	}
	for _, n := range []int{1000, 10_000} {
		row(fmt.Sprintf("%d forks", n), n+1, forks, strconv.Itoa(n))
	}
	for _, n := range []int{200, 2000} {
		row(fmt.Sprintf("%d libraries opened and closed", n), 1, append([]string{opener}, libraries[:n]...)...)
	}
	for _, n := range []int{500, 5000} {
		row(fmt.Sprintf("%d forks with 300 libraries", n), n+1, append([]string{forks, strconv.Itoa(n)}, libraries[:300]...)...)
	}
	for _, format := range []string{"pprof", "perfetto", "html"} {
		peak := peakMemory([]string{b.ortrace, "export", "--format", format, "-o", b.path("export"), b.path("t.ortrace")})
		fmt.Printf("\nThe last one's %s export takes %d MB.", format, peak>>20)
	}
	fmt.Println()
}

const anyStatus = -1

// timed returns the seconds that a command takes. It has to end with the status given.
func timed(args []string, status int) float64 {
	cmd, cancel := command(args...)
	defer cancel()
	begun := time.Now()
	out, err := cmd.CombinedOutput()
	elapsed := time.Since(begun).Seconds()
	if status != anyStatus && shellStatus(cmd) != status {
		log.Panicf("%s: %v\n%s", cmd, err, out)
	}
	time.Sleep(settling)
	return elapsed
}

func shellStatus(cmd *exec.Cmd) int {
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return cmd.ProcessState.ExitCode()
}

func (b *bench) expectProcesses(least int) {
	if got := must(timeline.Read(b.path("t.ortrace"))).Counts; got.Processes < least || got.LostEvents != 0 {
		log.Panicf("ortrace counted %+v, want at least %d processes", got, least)
	}
}
