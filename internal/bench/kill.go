//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
)

// kill ends ortrace, its agent and a busy program together, and measures how much of the end the trace lacks.
func (b *bench) kill() {
	const rounds = 20
	program, random := b.build("churn", "churn.cc"), rand.New(rand.NewPCG(1, 2))
	heading(fmt.Sprintf("SIGKILL after 1 to 3 s of `churn`, the time that the trace lacks: %d rounds", rounds), "Run", "Median", "Most")
	for _, backend := range b.backends {
		var lacking []float64
		for range rounds {
			cmd, cancel := command(b.traced(backend, program, "1000000000")...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			must(0, cmd.Start())
			time.Sleep(time.Second + time.Duration(random.Int64N(int64(2*time.Second))))
			killed := time.Now()
			must(0, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
			_ = cmd.Wait() // It was killed.
			cancel()
			tl := must(timeline.Read(b.path("t.ortrace")))
			lacking = append(lacking, killed.Sub(time.Unix(0, tl.Begin.UnixNano).Add(tl.End)).Seconds()*1000)
		}
		fmt.Printf("| ortrace, %s | %.0f ms | %.0f ms |\n", backend, quantile(lacking, 0.5), quantile(lacking, 1))
	}
}
