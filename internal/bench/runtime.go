//go:build linux

package main

import (
	"fmt"
	"log"
	"slices"
	"strings"
)

// runtimeRounds is odd, so that a median is one of the runs.
const runtimeRounds = 15

// runtime times the runtime beside what a C++ host would use instead, on two threads.
func (b *bench) runtime() {
	prefix := b.path("rt")
	output("make", "-f", "runtime/capi/lib.mk", "lib", "LIB_DIR="+prefix)
	calls := b.build("runtime_calls", "runtime_calls.cc", "-fopenmp", "-ltbb",
		"-I"+prefix+"/include", "-L"+prefix+"/lib", "-Wl,-rpath,"+prefix+"/lib", "-lortrace_rt")
	goLoop := b.path("runtime_loop")
	output("go", "build", "-o", goLoop, "./testdata/workloads/runtime_loop")

	heading(fmt.Sprintf("The runtime, in medians of %d runs", runtimeRounds),
		"Call", "ortrace", "Peers", "Ratio to the faster peer", "Target")
	for _, row := range []struct {
		title, program, call string
		peers                []string
		target               float64
	}{
		{"Key read", calls, "key", []string{"pthread"}, 1.5},
		{"Loop of 1,024 indices", calls, "loop", []string{"tbb", "openmp"}, 0.8},
		{"The same loop from Go", goLoop, "loop", []string{"tbb", "openmp"}, 1},
		{"256 tasks", calls, "tasks", []string{"tbb"}, 1},
	} {
		contenders := [][]string{{row.program, row.call}}
		for _, peer := range row.peers {
			contenders = append(contenders, []string{calls, row.call + "-" + peer})
		}
		medians := timeInTurns(contenders)
		var peers []string
		for i, peer := range row.peers {
			peers = append(peers, fmt.Sprintf("%s %.1f ns", peer, medians[i+1]))
		}
		fmt.Printf("| %s | %.1f ns | %s | %.2f | %g |\n",
			row.title, medians[0], strings.Join(peers, ", "), medians[0]/slices.Min(medians[1:]), row.target)
	}
}

// timeInTurns returns each command's median time for a call. Their checksums prove that all did the same work.
func timeInTurns(commands [][]string) (medians []float64) {
	times := make([][]float64, len(commands))
	var want string
	for range runtimeRounds {
		for i, args := range commands {
			var ns float64
			var sum string
			must(fmt.Sscanf(output(args...), "ns=%f sum=%s", &ns, &sum))
			if want != "" && sum != want {
				log.Panicf("%s: checksum %s, want %s", args, sum, want)
			}
			want = sum
			times[i] = append(times[i], ns)
		}
	}
	for _, ns := range times {
		medians = append(medians, quantile(ns, 0.5))
	}
	return medians
}
