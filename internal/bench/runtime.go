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

// runtime times the runtime's C library beside what a C++ host would use instead, on two threads.
func (b *bench) runtime() {
	prefix := b.path("rt")
	output("make", "-f", "runtime/capi/lib.mk", "lib", "LIB_DIR="+prefix)
	program := b.build("runtime_calls", "runtime_calls.cc", "-fopenmp", "-ltbb",
		"-I"+prefix+"/include", "-L"+prefix+"/lib", "-Wl,-rpath,"+prefix+"/lib", "-lortrace_rt")

	heading(fmt.Sprintf("The runtime from C, in medians of %d runs", runtimeRounds),
		"Call", "ortrace", "Peers", "Ratio to the faster peer", "Target")
	for _, call := range []struct {
		title, name string
		peers       []string
		target      float64
	}{
		{"Key read", "key", []string{"pthread"}, 1.5},
		{"Loop of 1,024 indices", "loop", []string{"tbb", "openmp"}, 0.8},
		{"256 tasks", "tasks", []string{"tbb"}, 1},
	} {
		names := []string{call.name}
		for _, peer := range call.peers {
			names = append(names, call.name+"-"+peer)
		}
		medians := timeInTurns(program, names)
		var peers []string
		for i, peer := range call.peers {
			peers = append(peers, fmt.Sprintf("%s %.1f ns", peer, medians[i+1]))
		}
		fmt.Printf("| %s | %.1f ns | %s | %.2f | %g |\n",
			call.title, medians[0], strings.Join(peers, ", "), medians[0]/slices.Min(medians[1:]), call.target)
	}
}

// timeInTurns returns each contender's median time for a call. Their checksums prove that all did the same work.
func timeInTurns(program string, names []string) (medians []float64) {
	times := map[string][]float64{}
	var want string
	for range runtimeRounds {
		for _, name := range names {
			var ns float64
			var sum string
			must(fmt.Sscanf(output(program, name), "ns=%f sum=%s", &ns, &sum))
			if want != "" && sum != want {
				log.Panicf("%s: checksum %s, want %s", name, sum, want)
			}
			want = sum
			times[name] = append(times[name], ns)
		}
	}
	for _, name := range names {
		medians = append(medians, quantile(times[name], 0.5))
	}
	return medians
}
