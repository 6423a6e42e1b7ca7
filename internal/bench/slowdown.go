//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"
)

// contender is one way to run a workload.
type contender struct {
	name string
	args []string
	// check is given the run's output, and ends the benchmark if events were missed.
	check func(out string)
}

// counts is the part of the JSON report that the benchmarks check.
type counts struct {
	Threads        int `json:"threads"`
	KeyDestructors int `json:"key_destructors"`
	TLSDestructors int `json:"tls_destructors"`
	LostEvents     int `json:"lost_events"`
}

func (b *bench) traced(backend string, args ...string) []string {
	return append([]string{b.ortrace, "run", "--backend", backend, "-o", b.path("t.ortrace"), "--"}, args...)
}

func (b *bench) expect(want counts) {
	var report struct{ Counts counts }
	if err := json.Unmarshal([]byte(output(b.ortrace, "report", "--format", "json", b.path("t.ortrace"))), &report); err != nil || report.Counts != want {
		log.Panicf("ortrace counted %+v, want %+v (%v)", report.Counts, want, err)
	}
}

// contenders returns the ways of running that every workload is measured in.
func (b *bench) contenders(want counts, args ...string) []contender {
	list := []contender{{name: "untraced again", args: args}}
	for _, backend := range b.backends {
		list = append(list, contender{"ortrace, " + backend, b.traced(backend, args...), func(string) { b.expect(want) }})
	}
	if installed("strace") {
		list = append(list, contender{"strace -f", append([]string{"strace", "-f", "-o", b.path("strace")}, args...), func(string) {
			if exits := strings.Count(string(must(os.ReadFile(b.path("strace")))), "+++ exited"); exits != want.Threads {
				log.Panicf("strace saw %d threads, want %d", exits, want.Threads)
			}
		}})
	}
	return list
}

func (b *bench) churn() {
	const n = 5000
	// bpftrace probes the functions' first instructions, so they are built as distributions build them.
	program := b.build("churn", "churn.cc", "-fcf-protection=full")
	args := []string{program, strconv.Itoa(n)}
	list := b.contenders(counts{Threads: n + 1, KeyDestructors: 4 * n, TLSDestructors: n}, args...)
	if os.Geteuid() == 0 && installed("bpftrace") {
		list = append(list, bpftrace("bpftrace, counting", program, n, ""),
			bpftrace("bpftrace, counting and printing", program, n, `printf("%lld %d\n", nsecs, tid);`))
	}
	list = append(list, contender{name: "AddressSanitizer", args: []string{b.build("churn-asan", "churn.cc", "-fsanitize=address"), args[1]}})
	race("churn 5000", 30, args, list)
}

// bpftrace is told the destructors' names, and takes no stacks or states. Its uprobes are not
// scoped to a process, so they go on a program that nothing else runs.
func bpftrace(name, program string, n int, action string) contender {
	script := fmt.Sprintf(`uprobe:%[1]s:_ZN12_GLOBAL__N_18key_dtorEPv /pid == cpid/ { @keys = count(); %[2]s }
		uprobe:%[1]s:_ZN12_GLOBAL__N_15LocalD2Ev /pid == cpid/ { @locals = count(); %[2]s }
		tracepoint:task:task_newtask /pid == cpid/ { @created = count(); %[2]s }
		tracepoint:sched:sched_process_exit /pid == cpid/ { @exited = count(); %[2]s }`, program, action)
	args := []string{
		"unshare", "-m", "sh", "-c", `mount -t tracefs none /sys/kernel/tracing; bpftrace -e "$0" -c "$1" -o "$2" && grep ^@ "$2"`,
		script, fmt.Sprintf("%s %d", program, n), program + ".events",
	}
	return contender{name, args, func(out string) {
		for name, want := range map[string]int{"keys": 4 * n, "locals": n, "created": n} {
			if !strings.Contains(out, fmt.Sprintf("@%s: %d\n", name, want)) {
				log.Panicf("bpftrace did not count %d %s:\n%s", want, name, out)
			}
		}
	}}
}

func (b *bench) steady() {
	args := []string{b.build("steady", "steady.c")}
	list := b.contenders(counts{Threads: 5, KeyDestructors: 4}, args...)
	if installed("perf") {
		list = append(list, b.switchRecords(args))
	}
	race("steady", 30, args, list)
}

// switchRecords is the floor for thread states without privileges: the kernel writes the records, and they are only copied to a file.
func (b *bench) switchRecords(args []string) contender {
	record := []string{"perf", "record", "--quiet", "--no-buildid", "--no-bpf-event", "--switch-events", "-e", "dummy:u", "-o", b.path("perf.data"), "--"}
	return contender{"perf's switch records alone", append(record, args...), func(string) {
		if stats := output("perf", "report", "--stats", "-i", b.path("perf.data")); !strings.Contains(stats, "SWITCH events") {
			log.Panicf("perf recorded no switches:\n%s", stats)
		}
	}}
}

// race compares the time that a workload itself measures with that of an untraced run just before or just after.
func race(title string, rounds int, untraced []string, list []contender) {
	var base []float64
	ratios := make([][]float64, len(list))
	for round := range rounds {
		for i, c := range list {
			var plain, out string
			if round%2 == 0 {
				plain, out = output(untraced...), output(c.args...)
			} else {
				out = output(c.args...)
				time.Sleep(settling)
				plain = output(untraced...)
			}
			if c.check != nil {
				c.check(out)
			}
			base, ratios[i] = append(base, seconds(plain)), append(ratios[i], seconds(out)/seconds(plain))
		}
	}
	heading(fmt.Sprintf("`%s`: %d pairs, %.3f s untraced", title, rounds, quantile(base, 0.5)), "Run", "Median slowdown", "Quartiles")
	for i, c := range list {
		fmt.Printf("| %s | %.2fx | %.2f to %.2f |\n", c.name, quantile(ratios[i], 0.5), quantile(ratios[i], 0.25), quantile(ratios[i], 0.75))
	}
}

func seconds(out string) (s float64) {
	_, rest, _ := strings.Cut(out, "seconds=")
	if _, err := fmt.Sscan(rest, &s); err != nil {
		log.Panicf("the workload did not print its time:\n%s", out)
	}
	return s
}
