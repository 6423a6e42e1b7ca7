//go:build linux

package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strings"
	"time"
)

const (
	latencyRounds = 21
	// settling lets an agent finish removing its uprobes before the next command is timed.
	settling = 200 * time.Millisecond
)

func milliseconds(since time.Time) float64 { return time.Since(since).Seconds() * 1000 }

// start times whole commands that trace a program which does nothing.
func (b *bench) start() {
	var list []contender
	for _, backend := range b.backends {
		list = append(list, contender{name: "ortrace, " + backend, args: b.traced(backend, "/bin/true"), check: func(string) { b.expect(counts{Threads: 1}) }})
	}
	if installed("gdb") {
		list = append(list, contender{name: "gdb", args: []string{"gdb", "-nx", "-batch", "-ex", "run", "/bin/true"}})
	}
	times := make([][]float64, len(list))
	for range latencyRounds {
		for i, c := range list {
			begun := time.Now()
			out := output(c.args...)
			times[i] = append(times[i], milliseconds(begun))
			time.Sleep(settling)
			if c.check != nil {
				c.check(out)
			}
		}
	}
	heading(fmt.Sprintf("`/bin/true`, the whole command: %d rounds", latencyRounds), "Run", "Median", "Slowest")
	for i, c := range list {
		fmt.Printf("| %s | %.0f ms | %.0f ms |\n", c.name, quantile(times[i], 0.5), quantile(times[i], 1))
	}
}

// ort times the report of a real ONNX Runtime program. The program's buffered
// output arrives as it exits, and the report's first line follows on the same pipe.
func (b *bench) ort() {
	if os.Getenv("ORT_ROOT") == "" {
		fmt.Println("ORT_ROOT is not set, so ONNX Runtime is left out.")
		return
	}
	output("sh", "testdata/cases/ort_healthy/build.sh", b.dir)
	heading(fmt.Sprintf("ONNX Runtime, from its exit to the printed report: %d rounds", latencyRounds), "Run", "Median", "Slowest")
	for _, backend := range b.backends {
		var times []float64
		for range latencyRounds {
			times = append(times, reportDelay(b.traced(backend, b.path("good"))))
		}
		fmt.Printf("| ortrace, %s | %.0f ms | %.0f ms |\n", backend, quantile(times, 0.5), quantile(times, 1))
	}
}

func reportDelay(args []string) (delay float64) {
	cmd, cancel := command(args...)
	defer cancel()
	pipe := must(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	must(0, cmd.Start())
	var exited time.Time
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "ok=1") {
			exited = time.Now()
		} else if !exited.IsZero() && delay == 0 {
			delay = milliseconds(exited)
		}
	}
	if err := cmd.Wait(); err != nil || delay == 0 {
		log.Panicf("%s printed no report after the program's output (%v)", cmd, err)
	}
	return delay
}
