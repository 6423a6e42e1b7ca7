//go:build amd64 || arm64

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer"
	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/text"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

func newDoctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say what works on this machine, and how to mend the rest",
		Long: `Doctor checks what each back end needs, and traces a trivial command with it.
It exits with 125 if neither works.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			check := func(name, detail string, err error) {
				mark := "ok"
				if err != nil {
					mark, detail = "NO", err.Error()
				}
				fmt.Fprintf(cmd.OutOrStdout(), "  %s  %-14s %s\n", mark, name, text.Safe(detail))
			}
			heading := func(name string) { fmt.Fprintln(cmd.OutOrStdout(), name) }

			heading("eBPF")
			for _, feature := range tracer.EBPF.Features() {
				check(feature.Name, feature.Detail, feature.Err)
			}
			_, err := tryBackend(cmd.Context(), tracer.EBPF)
			check("run", "traced a command", err)

			heading("ptrace")
			_, err = tryBackend(cmd.Context(), tracer.Ptrace)
			check("run", "traced a command", err)
			scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // Without Yama there is no such file.
			detail, err := yama(strings.TrimSpace(string(scope)), mayTraceAnything())
			check("attach (Yama)", detail, err)
			for _, feature := range tracer.Ptrace.Features() {
				check(feature.Name, feature.Detail, feature.Err)
			}

			best, err := tryBackend(cmd.Context(), tracer.Auto)
			if err != nil {
				return errors.New("no command can be traced here")
			}
			heading("libc")
			detail, err = callSites(best)
			check("call sites", detail, err)
			heading("\n--backend auto uses " + best.Begin.Backend + ": " + text.Safe(best.Begin.Reason) + ".")
			return nil
		},
	}
}

func tryBackend(ctx context.Context, backend tracer.Backend) (*timeline.Timeline, error) {
	var recorded bytes.Buffer
	command := tracer.Command{Args: []string{"/bin/sh", "-c", ":"}, Timeout: 30 * time.Second}
	result, err := tracer.Run(ctx, command, tracer.Options{Output: &recorded, Backend: backend})
	if err != nil {
		return nil, err
	}
	if result.Outcome != (trace.Outcome{Kind: trace.OutcomeExit}) {
		return nil, errors.New("a shell with nothing to do " + describe.Outcome(result.Outcome))
	}
	return timeline.Decode(&recorded)
}

// callSites says how the system's libc was probed, from the trace of a program that uses it.
func callSites(tl *timeline.Timeline) (string, error) {
	var missing, notes []string
	for _, gap := range tl.Gaps {
		if gap.Kind == trace.GapProbe {
			missing = append(missing, gap.Text)
		}
	}
	if missing != nil {
		return "", errors.New(strings.Join(missing, "; ") + "; a libc that keeps its symbol table avoids the search")
	}
	for _, note := range tl.Notes {
		if strings.Contains(note.Text, "call sites") {
			notes = append(notes, note.Text)
		}
	}
	return strings.Join(notes, "; "), nil
}

func yama(scope string, privileged bool) (string, error) {
	switch {
	case scope == "3":
		return "", errors.New("kernel.yama.ptrace_scope is 3, which forbids ptrace until the next boot")
	case privileged:
		return "any process", nil
	case scope == "1" || scope == "2":
		return "", fmt.Errorf("kernel.yama.ptrace_scope is %s; use sudo, or run: sudo sysctl kernel.yama.ptrace_scope=0", scope)
	}
	return "your own processes", nil
}

func mayTraceAnything() bool {
	var caps [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0])
	return err == nil && caps[0].Effective&(1<<unix.CAP_SYS_PTRACE) != 0
}
