//go:build linux

package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
)

func (b *bench) scale() {
	program := b.build("churn", "churn.cc")
	heading("`churn N`, once each", "Run", "Threads", "Whole command", "Peak memory", "Trace per thread", "`report`")
	for _, backend := range b.backends {
		for _, n := range []int{50_000, 500_000} {
			begun := time.Now()
			peak := peakMemory(b.traced(backend, program, strconv.Itoa(n)))
			whole := time.Since(begun)
			begun = time.Now()
			b.expect(counts{Threads: n + 1, KeyDestructors: 4 * n, TLSDestructors: n})
			fmt.Printf("| ortrace, %s | %d | %.1f s | %d MB | %d bytes | %.1f s |\n", backend, n, whole.Seconds(),
				peak>>20, must(os.Stat(b.path("t.ortrace"))).Size()/int64(n), time.Since(begun).Seconds())
		}
	}
}

// crowds checks a process that dies with many threads, and one that exits with many handlers.
func (b *bench) crowds() {
	wide, handlers := b.build("wide", "wide.c"), b.build("handlers", "handlers.c")
	heading("Crowds, once each", "Run", "`wide 10000`, killed", "`handlers 100000`")
	for _, backend := range b.backends {
		begun := time.Now()
		cmd, cancel := command(b.traced(backend, wide, "10000", "kill")...)
		out, _ := cmd.CombinedOutput() // The status is that of the kill.
		killed := time.Since(begun)
		cancel()
		b.expect(counts{Threads: 10_001})
		if !strings.Contains(string(out), "10,000 threads (") {
			log.Panicf("the report does not group the threads:\n%s", out)
		}
		begun = time.Now()
		output(b.traced(backend, handlers, "100000")...)
		exited := time.Since(begun)
		if got := must(timeline.Read(b.path("t.ortrace"))).Counts; got.ExitHandlers != 100_000 || got.LostEvents != 0 {
			log.Panicf("ortrace counted %+v, want 100000 exit handlers", got)
		}
		fmt.Printf("| ortrace, %s | %.1f s | %.1f s |\n", backend, killed.Seconds(), exited.Seconds())
	}
}

// attach follows ortrace's memory while it is attached to programs that never rest.
func (b *bench) attach() {
	const stretch, stretches = 20 * time.Second, 3
	programs := []string{b.build("churn", "churn.cc"), b.build("steady", "steady.c")}
	heading(fmt.Sprintf("Attached: the most memory in each stretch of %v", stretch), "Run", "Program", "Memory", "Lost events")
	for _, backend := range b.backends {
		for _, program := range programs {
			target, kill := command(program, "1000000000")
			must(0, target.Start())
			cmd, cancel := command(b.ortrace, "attach", "-q", "--backend", backend, "-o", b.path("t.ortrace"), strconv.Itoa(target.Process.Pid))
			must(0, cmd.Start())
			var sizes []string
			for range stretches {
				most := 0
				for end := time.Now().Add(stretch); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
					now, _ := resident(cmd.Process.Pid)
					most = max(most, now)
				}
				sizes = append(sizes, strconv.Itoa(most>>20))
			}
			err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait())
			cancel()
			kill()
			_ = target.Wait() // It was killed.
			must(0, err)
			fmt.Printf("| ortrace, %s | %s | %s MB | %d |\n", backend, filepath.Base(program), strings.Join(sizes, ", "),
				must(timeline.Read(b.path("t.ortrace"))).Counts.LostEvents)
		}
	}
}

// peakMemory runs ortrace and returns the most that it and its agent had resident together, or either alone.
func peakMemory(args []string) (bytes int) {
	cmd, cancel := command(args...)
	defer cancel()
	must(0, cmd.Start())
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	for tick := time.Tick(50 * time.Millisecond); ; {
		select {
		case err := <-exited:
			if err != nil {
				log.Panicf("%s: %v", cmd, err)
			}
			return bytes
		case <-tick:
		}
		together, alone := resident(cmd.Process.Pid)
		bytes = max(bytes, together, alone)
	}
}

// resident returns the memory that ortrace and its children have now, and the most that one of them has had.
func resident(ortrace int) (together, peak int) {
	pids := []string{strconv.Itoa(ortrace)}
	for _, list := range must(filepath.Glob("/proc/" + pids[0] + "/task/*/children")) {
		children, _ := os.ReadFile(list) // Threads come and go.
		pids = append(pids, strings.Fields(string(children))...)
	}
	for _, pid := range pids {
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		together, peak = together+sizeIn(string(status), "VmRSS:"), max(peak, sizeIn(string(status), "VmHWM:"))
	}
	return together, peak
}

// sizeIn returns a size from /proc/PID/status in bytes, or 0 for a process that has ended.
func sizeIn(status, field string) int {
	var kB int
	_, rest, _ := strings.Cut(status, field)
	_, _ = fmt.Sscan(rest, &kB)
	return kB << 10
}
