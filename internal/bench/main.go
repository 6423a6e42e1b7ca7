//go:build linux

// Command bench measures ortrace beside its peers, and prints Markdown tables.
//
// The contenders of one measurement take turns, so that a machine whose speed
// drifts favours none of them, and each run is checked for the events it should
// have seen. Name sections as arguments to run only those.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// timeLimit bounds every command.
const timeLimit = 10 * time.Minute

type bench struct {
	ortrace, dir string
	backends     []string
	pairs        int
}

func main() {
	log.SetFlags(0)
	ortrace := flag.String("ortrace", "build/ortrace", "the binary to measure")
	pairs := flag.Int("pairs", 30, "the pairs of runs that a slowdown is taken from")
	flag.Parse()
	b := &bench{ortrace: must(filepath.Abs(*ortrace)), dir: must(os.MkdirTemp("", "ortrace-bench")), backends: []string{"ebpf", "ptrace"}, pairs: *pairs}
	defer os.RemoveAll(b.dir)
	if os.Geteuid() != 0 {
		fmt.Println("Not root: eBPF and bpftrace are left out.")
		b.backends = b.backends[1:]
	}
	for _, section := range []struct {
		name string
		run  func()
	}{
		{"churn", b.churn}, {"steady", b.steady}, {"paced", b.paced}, {"start", b.start}, {"ort", b.ort},
		{"commands", b.commands}, {"growth", b.growth},
		{"scale", b.scale}, {"crowds", b.crowds}, {"attach", b.attach}, {"kill", b.kill}, {"prove", b.prove},
		{"runtime", b.runtime},
	} {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), section.name) {
			section.run()
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

// build compiles a workload under a name of its own.
func (b *bench) build(name, source string, flags ...string) string {
	compiler := "c++"
	if filepath.Ext(source) == ".c" {
		compiler = "cc"
	}
	output(append([]string{compiler, "-O2", "-g", "-pthread", "testdata/workloads/" + source, "-o", b.path(name)}, flags...)...)
	return b.path(name)
}

func command(args ...string) (*exec.Cmd, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), timeLimit)
	return exec.CommandContext(ctx, args[0], args[1:]...), cancel
}

// output runs a command that has to succeed, and returns all that it printed.
func output(args ...string) string {
	cmd, cancel := command(args...)
	defer cancel()
	out, err := cmd.CombinedOutput()
	if err != nil {
		log.Panicf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func installed(tool string) bool {
	_, err := exec.LookPath(tool)
	if err != nil {
		fmt.Println(tool, "is not installed and is left out.")
	}
	return err == nil
}

// quantile returns the value that a fraction q of the others lie below.
func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

func heading(title string, columns ...string) {
	fmt.Printf("\n%s\n\n| %s |\n%s|\n", title, strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
}
