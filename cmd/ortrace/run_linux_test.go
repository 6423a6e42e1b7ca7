//go:build amd64 || arm64

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// shell runs a script in a fresh directory, with ortrace on its PATH and the arguments as $1 and on.
func shell(t *testing.T, script string, args ...string) fixture.Result {
	t.Helper()
	return fixture.Exec(t, "sh", append([]string{"-c", `ortrace() { "$0" "$@"; }; ` + script, fixture.Ortrace(t)}, args...)...)
}

func TestBadInputGetsOneLineAndItsStatus(t *testing.T) {
	for _, c := range []struct {
		script string
		status int
		says   string
	}{
		{"ortrace run -- no-such-command", 127, "no-such-command: command not found"},
		{"ortrace run ./absent", 127, "no such file"},
		{"touch here; ortrace run here", 127, "write ./here"},
		{"touch plain; ortrace run ./plain", 126, "chmod +x"},
		{"ortrace run /etc", 126, "is a directory"},
		{"echo true >s; chmod +x s; ortrace run ./s", 126, "#! line"},
		{"echo '#!/absent' >s; chmod +x s; ortrace run ./s", 127, "interpreter"},
		{"ortrace run -o absent/t -- echo started", 125, "cannot write absent/t: no such file"},
		{"ortrace run -o . -- echo started", 125, "is a directory"},
		{"ortrace run -o - echo started", 125, "name a file"},
		{"ortrace run --backend dtrace echo started", 125, "use auto, ebpf or ptrace"},
		{"ortrace run --repeat 0 echo started", 125, "--repeat"},
		{"ortrace run --timeout soon echo started", 125, "--timeout"},
		{"ortrace run --user no-such-user echo started", 125, "no user"},
		{"ortrace run", 125, "needs a command"},
		{"ortrace attach server", 125, "not a process id"},
		{"ortrace snapshot", 125, "needs a process id"},
		{"ortrace attach --cgroup /no/such.service", 125, "no such control group"},
		{"ortrace run --max-size lots true", 125, "such as 5MB"},
		{"ortrace run --max-size 1kB true", 125, "at least 250kB"},
		{"ortrace run --max-size 5MB -o /dev/null true", 125, "a file that it can replace"},
		{"ortrace attach --cgroup=", 125, "--cgroup is empty"},
	} {
		got := shell(t, c.script+`; status=$?; ls -A | grep ortrace; exit $status`)
		if got.Status != c.status || got.Stdout != "" || strings.Count(got.Stderr, "\n") != 1 || !strings.Contains(got.Stderr, c.says) {
			t.Errorf("%s: %+v, want status %d and %q", c.script, got, c.status, c.says)
		}
	}
}

func TestRunThatNeverStartsKeepsTheEarlierTrace(t *testing.T) {
	if got := shell(t, "echo earlier >t; ortrace run -o t ./absent; cat t"); got.Stdout != "earlier\n" {
		t.Errorf("%+v", got)
	}
}

func TestStatusIsTheCommands(t *testing.T) {
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		for script, want := range map[string]int{"exit 0": 0, "exit 42": 42, "kill -SEGV $$": 139, "kill -TERM $$": 143, "kill -KILL $$": 137} {
			if got := fixture.Trace(t, "--backend", backend, "sh", "-c", script); got.Status != want {
				t.Errorf("%s: status %d, want %d\n%s", script, got.Status, want, got.Stderr)
			}
		}
		if got := fixture.Trace(t, "--backend", backend, "--timeout", "100ms", "sleep", "100"); got.Status != 124 || got.Report.Outcome.Kind != "timeout" {
			t.Errorf("time-out: %+v", got)
		}
	})
}

func TestDefaultNamesAndQuiet(t *testing.T) {
	got := shell(t, `ortrace run --quiet sh -c 'echo $$'; ls -A`)
	pid, _, _ := strings.Cut(got.Stdout, "\n")
	if want := fmt.Sprintf("%[1]s\nsh-%[1]s.ortrace\nsh-%[1]s.pb.gz\n", pid); got.Stdout != want || got.Stderr != "" {
		t.Errorf("%+v, want %q", got, want)
	}
}

func TestRepeat(t *testing.T) {
	const listed = `; echo status $?; wc -l <runs; ls -A`
	files := `runs\nsh-\d+.ortrace\nsh-\d+.pb.gz\n$`
	for script, want := range map[string]string{
		`ortrace run --repeat 3 sh -c 'echo >>runs'`:                           `^status 0\n3\n` + files,
		`ortrace run --repeat 9 sh -c 'echo >>runs; [ $(wc -l <runs) -lt 2 ]'`: `^status 1\n2\n` + files,
	} {
		if got := shell(t, script+listed); !regexp.MustCompile(want).MatchString(got.Stdout) {
			t.Errorf("%s: %+v", script, got)
		}
	}
}

func TestRepeatRewindsItsInput(t *testing.T) {
	if got := shell(t, `printf 'a\nb\n' >in; { read first; ortrace run -q --repeat 3 cat; } <in`); got.Stdout != "b\nb\nb\n" {
		t.Errorf("%+v", got)
	}
}

func TestRepeatEndsAtASignalThatTheCommandSurvives(t *testing.T) {
	const command = `trap 'echo caught; exit 0' HUP; kill -HUP $0; while :; do sleep 0.01; done`
	if got := shell(t, `env --default-signal sh -c 'exec "$0" run -q --repeat 3 sh -c "$1" $$' "$0" "$1"`, command); got.Stdout != "caught\n" || got.Status != 0 {
		t.Errorf("%+v", got)
	}
}

func TestCtrlCEndsAReportThatNobodyReads(t *testing.T) {
	// The FIFO is filled first, so that the report blocks.
	const script = `mkfifo full; exec 3<>full; dd if=/dev/zero of=full oflag=nonblock 2>/dev/null
		env --default-signal "$0" run -o t sh -c 'trap "" INT; touch started' 2>full & pid=$!
		until [ -e started ]; do sleep 0.01; done
		(while kill -INT $pid 2>/dev/null; do sleep 0.1; done) &
		wait $pid; echo status $?; ls -A; ortrace report t`
	got := shell(t, script)
	if !strings.HasPrefix(got.Stdout, "status 130\nfull\nstarted\nt\n") || !strings.Contains(got.Stdout, "exited with status 0") {
		t.Errorf("%+v", got)
	}
}

func TestOddDestinations(t *testing.T) {
	for script, want := range map[string]string{
		`ortrace run -q -o /dev/fd/3 true 3>t && ortrace report t`:                             "exited with status 0",
		`touch t; chmod 600 t; ortrace run -q -o t true; stat -c %a t`:                         "600",
		`n=$(printf %0250d 0); ln -s /bin/sh $n; ortrace run -q ./$n -c :; ls`:                 ".ortrace",
		`ortrace run -o t sh -c 'until rm t; do sleep 0.01; done' 2>&1 && echo still reported`: "still reported",
	} {
		if got := shell(t, script); got.Status != 0 || !strings.Contains(got.Stdout, want) {
			t.Errorf("%s: %+v", script, got)
		}
	}
}

func TestExactCounts(t *testing.T) {
	churn, handlers, wide := fixture.Workload(t, "churn.cc"), fixture.Workload(t, "handlers.c"), fixture.Workload(t, "wide.c")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		counts := func(args ...string) fixture.Counts {
			got := fixture.Trace(t, append([]string{"--backend", backend}, args...)...)
			if got.Status != 0 || len(got.Report.Gaps) > 0 || got.Report.Backend != backend {
				t.Errorf("%v: %+v", args, got)
			}
			return got.Report.Counts
		}
		got := counts(churn, "2000")
		got.ExitHandlers = 0 // These are libstdc++'s.
		if want := (fixture.Counts{Processes: 1, Threads: 2001, KeyDestructors: 8000, TLSDestructors: 2000}); got != want {
			t.Errorf("churn: %+v", got)
		}
		if got := counts(handlers, "20000"); got != (fixture.Counts{Processes: 1, Threads: 1, ExitHandlers: 20000}) {
			t.Errorf("handlers: %+v", got)
		}
		if got := counts(wide, "500"); got != (fixture.Counts{Processes: 1, Threads: 501, KeyDestructors: 500}) {
			t.Errorf("wide: %+v", got)
		}
	})
}

func TestUnwritableTraceLeavesTheProgramUnharmed(t *testing.T) {
	churn := fixture.Workload(t, "churn.cc")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		for script, says := range map[string]string{
			// The limit on a file's size stands in for a disk that fills up midway.
			`(ulimit -f 16; ortrace run --backend $1 -o t sh -c 'sleep 1; exec $0 2000' $2); echo status $?; ortrace report t`: "file too large",
			`ortrace run --backend $1 -o /dev/full $2 2000; echo status $?`:                                                    "no space left",
			`mkfifo t; head -c 1 t >/dev/null & ortrace run --backend $1 -o t $2 2000; echo status $?`:                         "broken pipe",
		} {
			got := shell(t, script, backend, churn)
			if got.Status != 0 || !strings.Contains(got.Stdout, "key_dtors=8000") || !strings.Contains(got.Stdout, "status 125") ||
				!strings.Contains(got.Stderr, "cannot write the trace: ") || !strings.Contains(got.Stderr, says) {
				t.Errorf("%s: %+v", script, got)
			}
		}
	})
}

func TestTraceToAPipe(t *testing.T) {
	got := shell(t, `mkfifo p; cat p >copy & ortrace run -o p sh -c 'exit 5'; wait; ls -A; ortrace report copy`)
	if !strings.HasPrefix(got.Stdout, "copy\np\n") || !strings.Contains(got.Stdout, "status 5") || !strings.Contains(got.Stderr, "status 5") {
		t.Errorf("%+v", got)
	}
}

func TestUnderSudo(t *testing.T) {
	fixture.NeedRoot(t)
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		got := shell(t, `export SUDO_UID=1234 SUDO_GID=567; ortrace run -q --backend $1 -o t --user 65534 id -u; stat -c %u:%g t t.pb.gz`, backend)
		if got.Stdout != "65534\n1234:567\n1234:567\n" {
			t.Errorf("%+v", got)
		}
	})
}

// unprivileged runs ortrace as an ordinary user.
func unprivileged(t *testing.T, args ...string) (out string, status int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), fixture.Ortrace(t), args...)
	cmd.Dir = fixture.Dir(t)
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	data, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(data), cmd.ProcessState.ExitCode()
}

func TestWithoutPrivileges(t *testing.T) {
	if out, status := unprivileged(t, "run", "--backend", "ebpf", "echo", "started"); status != 125 ||
		strings.Count(out, "\n") != 1 || !strings.Contains(out, "--backend ptrace") {
		t.Errorf("eBPF: status %d: %s", status, out)
	}
	path := filepath.Join(fixture.Dir(t), "t")
	if out, status := unprivileged(t, "run", "-o", path, "true"); status != 0 || !strings.Contains(out, "no permission for eBPF") ||
		fixture.ReadReport(t, path).Backend != "ptrace" {
		t.Errorf("auto: status %d: %s", status, out)
	}
	out, status := unprivileged(t, "doctor")
	for _, want := range []string{`NO +capabilities .*sudo`, `ptrace\n +ok +run`, `ok +call sites +\w`, `auto uses ptrace`} {
		if status != 0 || !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("doctor: status %d, want %q in:\n%s", status, want, out)
		}
	}
}

func TestYamaAdvice(t *testing.T) {
	for _, c := range []struct {
		scope             string
		privileged, works bool
	}{{"", false, true}, {"0", false, true}, {"1", false, false}, {"2", false, false}, {"2", true, true}, {"3", true, false}} {
		if _, err := yama(c.scope, c.privileged); (err == nil) != c.works {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
