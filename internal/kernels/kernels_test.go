//go:build kernels

package kernels

import (
	"encoding/json"
	"flag"
	"path/filepath"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

var guestRun = flag.String("guest", "", "run only the eBPF tests that match this, as -run does")

func TestKernels(t *testing.T) {
	fixture.NeedM32(t)
	m := newMachine(t, "amd64", "qemu-system-x86_64",
		"-smp", "2", "-serial", "chardev:host", "-append", "console=ttyS0 "+bootFlags)
	m.script.Port, m.script.Env = "/dev/ttyS1", []string{"CI=true", "ORTRACE_PREBUILT=/bin"}
	m.install("/bin/ebpf.test", m.compile("test", "-c", "./tracer/internal/ebpf"))
	for suffix, width := range map[string]string{"": "-m64", "32": "-m32"} {
		source := func(name string) string { return fixture.Path("tracer/internal/ebpf/testdata", name) }
		m.install("/bin/subject"+suffix, fixture.BuildWith(t, "gcc", source("subject.c"), width, "-ldl"))
		m.install("/bin/plugin"+suffix, fixture.BuildWith(t, "gcc", source("plugin.c"), width, "-shared", "-fPIC", "-Wl,-Bsymbolic"))
	}
	m.install("/bin/ortrace", fixture.Ortrace(t))
	m.install("/bin/sh", fixture.Need(t, "sh"))
	// pthread_exit loads libgcc_s, which comes with churn.
	m.install("/bin/churn", fixture.Workload(t, "churn.cc"))

	commands := [][]string{{"/bin/ebpf.test", "-test.v", "-test.timeout=10m", "-test.run=" + *guestRun}}
	backends := []string{"ebpf", "ptrace"}
	for _, backend := range backends {
		commands = append(commands,
			[]string{"/bin/ortrace", "run", "--quiet", "--backend", backend, "-o", backend + ".ortrace", "/bin/sh", "-c", "/bin/churn 300; /bin/churn 200; exit"},
			[]string{"/bin/ortrace", "report", "--format", "json", backend + ".ortrace"})
	}
	for _, args := range commands {
		m.script.Commands = append(m.script.Commands, Command{Args: args, Dir: "/tmp"})
	}

	for _, kernel := range kernels(t) {
		t.Run(filepath.Base(kernel), func(t *testing.T) {
			results := m.boot(t, kernel)
			if results[0].Status != 0 {
				t.Error("the eBPF tests failed")
			}
			for i, backend := range backends {
				run, printed := results[1+2*i], results[2+2*i]
				var report fixture.Report
				if err := json.Unmarshal([]byte(printed.Stdout), &report); err != nil || run.Status != 0 {
					t.Errorf("%s: the run gave %+v, and the report %+v", backend, run, printed)
					continue
				}
				want := fixture.Counts{Processes: 3, Threads: 503, KeyDestructors: 2000, TLSDestructors: 500, ExitHandlers: report.Counts.ExitHandlers}
				if report.Counts != want || len(report.Alarms()) > 0 || backend == "ebpf" && len(report.Gaps) > 0 {
					t.Errorf("%s: got %+v, want the counts %+v", backend, report, want)
				}
			}
		})
	}
}
