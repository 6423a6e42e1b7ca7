//go:build linux

package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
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
		pids := []string{strconv.Itoa(cmd.Process.Pid)}
		for _, list := range must(filepath.Glob("/proc/" + pids[0] + "/task/*/children")) {
			children, _ := os.ReadFile(list) // Threads come and go.
			pids = append(pids, strings.Fields(string(children))...)
		}
		together := 0
		for _, pid := range pids {
			status, _ := os.ReadFile("/proc/" + pid + "/status")
			together += sizeIn(string(status), "VmRSS:")
			bytes = max(bytes, together, sizeIn(string(status), "VmHWM:"))
		}
	}
}

// sizeIn returns a size from /proc/PID/status in bytes, or 0 for a process that has ended.
func sizeIn(status, field string) int {
	var kB int
	_, rest, _ := strings.Cut(status, field)
	_, _ = fmt.Sscan(rest, &kB)
	return kB << 10
}
