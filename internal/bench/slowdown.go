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
	// during, if set, puts something in place for the run and returns what removes it.
	during func() (end func())
}

func (c contender) run() string {
	if c.during != nil {
		defer c.during()()
	}
	return output(c.args...)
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
		list = append(list, contender{name: "ortrace, " + backend, args: b.traced(backend, args...), check: func(string) { b.expect(want) }})
	}
	return list
}

func (b *bench) strace(threads int, args []string) contender {
	return contender{name: "strace -f", args: append([]string{"strace", "-f", "-o", b.path("strace")}, args...), check: func(string) {
		if exits := strings.Count(string(must(os.ReadFile(b.path("strace")))), "+++ exited"); exits != threads {
			log.Panicf("strace saw %d threads, want %d", exits, threads)
		}
	}}
}

func (b *bench) churn() {
	const n = 5000
	// bpftrace probes the functions' first instructions, so they are built as distributions build them.
	program := b.build("churn", "churn.cc", "-fcf-protection=full")
	args := []string{program, strconv.Itoa(n)}
	list := b.contenders(counts{Threads: n + 1, KeyDestructors: 4 * n, TLSDestructors: n}, args...)
	if installed("strace") {
		list = append(list, b.strace(n+1, args))
	}
	if os.Geteuid() == 0 && installed("bpftrace") {
		list = append(list, bpftrace("bpftrace, counting", program, n, ""),
			bpftrace("bpftrace, counting and printing", program, n, `printf("%lld %d\n", nsecs, tid);`))
	}
	list = append(list, contender{name: "AddressSanitizer", args: []string{b.build("churn-asan", "churn.cc", "-fsanitize=address"), args[1]}})
	b.race("`churn 5000`", args, list, seconds)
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
	return contender{name: name, args: args, check: func(out string) {
		for name, want := range map[string]int{"keys": 4 * n, "locals": n, "created": n} {
			if !strings.Contains(out, fmt.Sprintf("@%s: %d\n", name, want)) {
				log.Panicf("bpftrace did not count %d %s:\n%s", want, name, out)
			}
		}
	}}
}

// race compares what a workload itself measures with the same for an untraced run just before or just after.
func (b *bench) race(title string, untraced []string, list []contender, measure func(out string) float64) {
	var base []float64
	ratios := make([][]float64, len(list))
	for round := range b.pairs {
		for i, c := range list {
			var plain string
			if round%2 == 0 {
				plain = output(untraced...)
			}
			out := c.run()
			time.Sleep(settling)
			if round%2 == 1 {
				plain = output(untraced...)
			}
			if c.check != nil {
				c.check(out)
			}
			base, ratios[i] = append(base, seconds(plain)), append(ratios[i], measure(out)/measure(plain))
		}
	}
	heading(fmt.Sprintf("%s: %d pairs, %.3f s untraced", title, b.pairs, quantile(base, 0.5)), "Run", "Median slowdown", "Quartiles")
	for i, c := range list {
		fmt.Printf("| %s | %.3fx | %.2f to %.2f |\n", c.name, quantile(ratios[i], 0.5), quantile(ratios[i], 0.25), quantile(ratios[i], 0.75))
	}
}

func seconds(out string) float64 { return field(out, "seconds") }

// field returns a number that a workload printed as name=value.
func field(out, name string) (value float64) {
	_, rest, _ := strings.Cut(out, name+"=")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		log.Panicf("the workload did not print its %s:\n%s", name, out)
	}
	return value
}
