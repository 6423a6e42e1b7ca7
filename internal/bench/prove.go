//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer"
	"github.com/ortrace/ortrace/tracer/trace"
)

// watcher is one way to run a command with its memory watched.
type watcher struct {
	name string
	run  func(args []string)
	// once marks one that is too slow to repeat.
	once bool
}

// prove times an observing run, from the start of the agent to the end of the trace, beside other
// tools that watch memory.
func (b *bench) prove() {
	peak := []string{b.build("peak", "peak.c"), b.path("peak.txt")}
	with := func(prefix ...string) func([]string) {
		return func(args []string) { output(slices.Concat(peak, prefix, args)...) }
	}
	plain := watcher{name: "untraced", run: with()}
	common := []watcher{plain, {name: "ortrace, observing", run: func(args []string) { observe(slices.Concat(peak, args)) }}}
	if installed("valgrind") {
		common = append(common, watcher{name: "valgrind", run: with("valgrind", "-q", "--trace-children=yes"), once: true})
	}

	// Nobody rebuilds a compiler to use it, so ASan checks only the calls of libc there.
	runtime := strings.TrimSpace(output("cc", "-print-file-name=libasan.so"))
	preloaded := watcher{name: "AddressSanitizer, preloaded", run: with("env", "LD_PRELOAD="+runtime, "ASAN_OPTIONS=detect_leaks=0")}
	b.watch("`g++ -O2` of a googletest suite", append(common, preloaded), "g++", "-O2", "-c", "testdata/healthy/suite.cc", "-o", os.DevNull)

	sanitized := b.build("frees-asan", "frees.c", "-fsanitize=address")
	rebuilt := watcher{name: "AddressSanitizer, rebuilt", run: func([]string) { plain.run([]string{sanitized}) }}
	b.watch("`frees`, which frees 8 GB", append(common, rebuilt), b.build("frees", "frees.c"))
}

func observe(args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), timeLimit)
	defer cancel()
	result, err := tracer.Run(ctx, tracer.Command{Args: args, Observe: &tracer.Observation{}}, tracer.Options{Output: io.Discard})
	if err != nil || result.Outcome != (trace.Outcome{Kind: trace.OutcomeExit}) {
		log.Panicf("%q under observation: %+v, %v", args, result.Outcome, err)
	}
}

// watch compares each watcher with the first, which is the untraced run of the same round.
func (b *bench) watch(title string, watchers []watcher, args ...string) {
	rounds := min(b.pairs, 9)
	times, ratios, peaks := make([][]float64, len(watchers)), make([][]float64, len(watchers)), make([][]float64, len(watchers))
	for round := range rounds {
		for i, w := range watchers {
			if w.once && round > 0 {
				continue
			}
			start := time.Now()
			w.run(args)
			times[i] = append(times[i], time.Since(start).Seconds())
			ratios[i] = append(ratios[i], times[i][round]/times[0][round])
			peaks[i] = append(peaks[i], field(string(must(os.ReadFile(b.path("peak.txt")))), "kilobytes")/1024)
		}
	}
	heading(fmt.Sprintf("%s: %d rounds, %.2f s untraced", title, rounds, quantile(times[0], 0.5)), "Run", "Median slowdown", "Peak memory")
	for i, w := range watchers {
		fmt.Printf("| %s | %.2fx | %.0f MB |\n", w.name, quantile(ratios[i], 0.5), quantile(peaks[i], 1))
	}
}
