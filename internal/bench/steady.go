//go:build linux

package main

import (
	"log"
	"os"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
)

const steadyThreads = 5

func (b *bench) steady() {
	args := []string{b.build("steady", "steady.c")}
	list := b.withFloors(args)
	if installed("strace") {
		list = append(list, b.strace(steadyThreads, args))
	}
	b.race("`steady`", args, list, seconds)
}

// paced resolves a slowdown that is smaller than the machine's drift, by dividing that out.
// It cannot see a tracer slow the tasks themselves, as by evicting their data from a cache.
func (b *bench) paced() {
	args := []string{b.build("paced", "steady.c", "-DPACED")}
	b.race("`steady`, in units of its tasks' own time", args, b.withFloors(args), func(out string) float64 {
		return seconds(out) / field(out, "in_tasks")
	})
}

// withFloors adds to the usual contenders the least that each back end's source of thread states can cost.
func (b *bench) withFloors(args []string) []contender {
	list := b.contenders(counts{Threads: steadyThreads, KeyDestructors: steadyThreads - 1}, args...)
	if os.Geteuid() == 0 {
		list = append(list, contender{name: "empty scheduler programs alone", args: args, during: emptyPrograms})
	}
	if installed("perf") {
		list = append(list, b.switchRecords(args))
	}
	return list
}

// emptyPrograms attaches programs that return at once to the scheduler's tracepoints.
func emptyPrograms() (detach func()) {
	var links []link.Link
	for _, tracepoint := range []string{"sched_switch", "sched_wakeup"} {
		program := must(ebpf.NewProgram(&ebpf.ProgramSpec{
			Type: ebpf.Tracing, AttachType: ebpf.AttachTraceRawTp, AttachTo: tracepoint, License: "Dual BSD/GPL",
			Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
		}))
		links = append(links, must(link.AttachTracing(link.TracingOptions{Program: program})))
		must(0, program.Close())
	}
	return func() {
		for _, l := range links {
			must(0, l.Close())
		}
	}
}

// switchRecords has the kernel write the records that ptrace's back end reads, and only copies them to a file.
func (b *bench) switchRecords(args []string) contender {
	record := []string{"perf", "record", "--quiet", "--no-buildid", "--no-bpf-event", "--switch-events", "-e", "dummy:u", "-o", b.path("perf.data"), "--"}
	return contender{name: "perf's switch records alone", args: append(record, args...), check: func(string) {
		if stats := output("perf", "report", "--stats", "-i", b.path("perf.data")); !strings.Contains(stats, "SWITCH events") {
			log.Panicf("perf recorded no switches:\n%s", stats)
		}
	}}
}
