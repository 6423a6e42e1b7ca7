package harmless

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

func TestSameAsUntraced(t *testing.T) {
	sources, _ := filepath.Glob("testdata/same/*")
	for _, source := range sources {
		for _, width := range []string{"-m64", "-m32"} {
			t.Run(filepath.Base(source)+width, func(t *testing.T) {
				t.Parallel()
				if width == "-m32" {
					fixture.NeedM32(t)
				}
				program := fixture.Build(t, source, width, "-ldl")
				wantStatus, want := command(t, program).start().finish()
				if strings.Contains(want, "Assertion") {
					t.Fatalf("it fails untraced: %s", want)
				}
				fixture.EachBackend(t, func(t *testing.T, backend string) {
					args, _ := ortrace(t, "run", backend, program)
					if status, got := as(t, backend, args...).finish(); status != wantStatus || got != want {
						t.Errorf("got status %d and\n%s\nwant %d and\n%s", status, got, wantStatus, want)
					}
				})
			})
		}
	}
}

func TestSurroundingsAreInherited(t *testing.T) {
	unusual, program := fixture.Build(t, "testdata/unusual.c"), fixture.Build(t, "testdata/surroundings.c")
	eachBackend(t, func(t *testing.T, backend string) {
		_, want := as(t, backend, unusual, program).finish()
		args, _ := ortrace(t, "run", backend, program)
		if status, got := as(t, backend, append([]string{unusual}, args...)...).finish(); status != 0 || got != want {
			t.Errorf("got status %d and\n%s\nwant\n%s", status, got, want)
		}
	})
}

func TestChildrenAreFollowed(t *testing.T) {
	churn, threadExec := fixture.Workload(t, "churn.cc"), fixture.Build(t, "testdata/thread_exec.c")
	makefile := filepath.Join(fixture.Dir(t), "Makefile")
	if err := os.WriteFile(makefile, []byte("all: a b c\na b c:\n\t"+churn+" 100\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	const python = "import subprocess, sys, threading; threading.Thread(target=subprocess.run, args=([sys.argv[1], '100'],)).start()"
	for name, c := range map[string]struct {
		command []string
		threads int
	}{
		"alone":       {[]string{churn, "2000"}, 2000},
		"shell":       {[]string{"sh", "-c", churn + " 100; " + churn + " 100"}, 200},
		"make":        {[]string{"make", "-j2", "-f", makefile}, 300},
		"python":      {[]string{"/usr/bin/python3", "-c", python, churn}, 100},
		"thread_exec": {[]string{threadExec, churn, "100"}, 100},
	} {
		t.Run(name, func(t *testing.T) {
			fixture.Need(t, c.command[0])
			eachBackend(t, func(t *testing.T, backend string) {
				args, path := ortrace(t, "run", backend, append([]string{"--"}, c.command...)...)
				if status, output := as(t, backend, args...).finish(); status != 0 {
					t.Fatalf("status %d:\n%s", status, output)
				}
				report := fixture.ReadReport(t, path)
				if got := report.Counts; got.KeyDestructors != 4*c.threads || got.TLSDestructors != c.threads || got.LostEvents != 0 || name == "alone" && got.Threads != c.threads+1 {
					t.Errorf("counts %+v for %d threads; gaps %v", got, c.threads, report.Gaps)
				}
			})
		})
	}
}

func TestLeaderExitsFirst(t *testing.T) {
	program := fixture.Build(t, "testdata/leader_exit.c")
	eachBackend(t, func(t *testing.T, backend string) {
		args, path := ortrace(t, "run", backend, program)
		status, output := as(t, backend, args...).finish()
		if counts := fixture.ReadReport(t, path).Counts; status != 4 || counts.Threads != 7 || counts.KeyDestructors != 5 {
			t.Errorf("status %d, counts %+v:\n%s", status, counts, output)
		}
	})
}

func TestDaemonIsLetGo(t *testing.T) {
	server := fixture.Build(t, "testdata/server.c")
	eachBackend(t, func(t *testing.T, backend string) {
		args, _ := ortrace(t, "run", backend, server, "daemon")
		p := as(t, backend, args...)
		if status := p.wait(); status != 0 {
			t.Fatalf("status %d:\n%s", status, p)
		}
		p.input.Close()
		p.expect("intact")
	})
}

func TestCommandOutlivesKilledOrtrace(t *testing.T) {
	server := fixture.Build(t, "testdata/server.c")
	eachBackend(t, func(t *testing.T, backend string) {
		args, _ := ortrace(t, "run", backend, "sh", "-c", "echo $$; exec "+server)
		p := as(t, backend, args...)
		pid := p.expect("\nready")
		_ = p.Process.Kill()
		p.wait()
		eventually(t, "the command is let go", func() bool { return statusOf(pid, "TracerPid") == "0" })
		p.input.Close()
		p.expect("intact")
	})
}

func TestSignalsReachTheCommand(t *testing.T) {
	program := fixture.Build(t, "testdata/waiting.cc")
	for _, signal := range []syscall.Signal{unix.SIGINT, unix.SIGTERM} {
		t.Run(unix.SignalName(signal), func(t *testing.T) {
			eachBackend(t, func(t *testing.T, backend string) {
				// The tests may have been started with SIGINT ignored, as a background job is.
				args, path := ortrace(t, "run", backend, program)
				p := as(t, backend, append([]string{"env", "--default-signal"}, args...)...)
				p.expect("ready")
				_ = p.Process.Signal(signal)
				status, captures := p.wait(), eventsOf[*trace.Capture](path)
				if status != 128+int(signal) || len(captures) == 0 || captures[0].Reason != trace.CaptureInterrupt || len(eventsOf[*trace.End](path)) != 1 {
					t.Errorf("status %d, captures %v:\n%s", status, captures, p)
				}
			})
		})
	}
}

func TestTimeoutCapturesAndKillsTheTree(t *testing.T) {
	program := fixture.Build(t, "testdata/waiting.cc")
	eachBackend(t, func(t *testing.T, backend string) {
		args, path := ortrace(t, "run", backend, "--timeout", "2s", "sh", "-c", program+"; echo survived")
		p := as(t, backend, args...)
		status, output := p.wait(), p.expect(endOfOutput)
		if captures := eventsOf[*trace.Capture](path); status != 124 || strings.Contains(output, "survived") || strings.Contains(output, "ready") && len(captures) != 2 {
			t.Errorf("status %d, %d captures:\n%s", status, len(captures), output)
		}
	})
}

func TestNothingRunsBetweenTheTimeoutsCaptureAndTheKill(t *testing.T) {
	program := fixture.Build(t, "testdata/growing.c")
	eachBackend(t, func(t *testing.T, backend string) {
		args, path := ortrace(t, "run", backend, "--timeout", "200ms", program)
		status := as(t, backend, args...).wait()
		// A thread whose creation was under way has no stack yet.
		if started, captured := 1+len(eventsOf[*trace.ThreadCreate](path)), len(eventsOf[*trace.ThreadCapture](path)); status != 124 || captured < started-1 || captured == 0 {
			t.Errorf("status %d, %d threads, %d captured", status, started, captured)
		}
	})
}

func TestStoppedProcessIsShownAsStopped(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string) {
		target := as(t, backend, "sh", "-c", "kill -STOP $$")
		stopped := func() bool { return strings.HasPrefix(statusOf(target.pid(), "State"), "T") }
		eventually(t, "the shell stops", stopped)
		args, _ := ortrace(t, "snapshot", backend, "--quiet=false", target.pid())
		if _, output := as(t, backend, args...).finish(); !strings.Contains(output, "): stopped") {
			t.Errorf("the report:\n%s", output)
		}
		eventually(t, "it is stopped again", stopped)
	})
}

func TestSanitizersPass(t *testing.T) {
	for _, sanitizer := range []string{"address", "thread", "leak"} {
		t.Run(sanitizer, func(t *testing.T) {
			t.Parallel()
			program := fixture.Build(t, "testdata/waiting.cc", "-fsanitize="+sanitizer)
			if status, output := command(t, program).start().finish(); status != 0 {
				fixture.Missing(t, "the sanitizer does not work here: "+output)
			}
			eachBackend(t, func(t *testing.T, backend string) {
				args, path := ortrace(t, "run", backend, "sh", "-c", program+" && echo options: $LSAN_OPTIONS.")
				if status, output := as(t, backend, args...).finish(); status != 0 || output != "ready\nintact\noptions: .\n" {
					t.Errorf("status %d:\n%s", status, output)
				}
				if counts := fixture.ReadReport(t, path).Counts; counts.TLSDestructors != 3 {
					t.Errorf("counts %+v", counts)
				}

				target := as(t, backend, program)
				target.expect("ready")
				tracer, _ := attach(t, backend, target)
				target.finishIntact()
				if status, output := tracer.finish(); status != 0 {
					t.Errorf("attach ended with %d:\n%s", status, output)
				}
			})
		})
	}
}

func TestStatesWithoutPerf(t *testing.T) {
	args, path := ortrace(t, "run", "ptrace", fixture.Build(t, "testdata/waiting.cc"))
	p := as(t, "ptrace", refusing(t, unix.SYS_PERF_EVENT_OPEN, args)...)
	eventually(t, "a thread is seen blocked", func() bool {
		for _, change := range eventsOf[*trace.StateChange](path) {
			if change.State == trace.Blocked {
				return true
			}
		}
		return false
	})
	p.finishIntact()
	if text := notes(path); !strings.Contains(text, "sampled from /proc") {
		t.Errorf("the notes do not say where states come from:\n%s", text)
	}
}
