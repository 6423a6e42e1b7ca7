//go:build amd64 || arm64

package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ortrace/ortrace/tracer"
	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/spf13/cobra"
)

type attachVerb struct {
	looking
	duration time.Duration
	// pid is the oldest process, and since is when it was announced.
	pid   int
	since time.Time
}

func newAttachCommand() *cobra.Command {
	var a attachVerb
	cmd := &cobra.Command{
		Use:   "attach [flags] PID...",
		Short: "Trace running processes",
		Long: `Attach traces running processes and their descendants until those named have exited,
--duration has passed or you press Ctrl-C. It first recovers the threads, keys and
handlers that they already have. SIGUSR1 saves a copy of the trace so far.`,
		Example: `  ortrace attach 4242
  ortrace attach --duration 30s -o server.ortrace $(pidof server)
  ortrace attach --max-size 5MB --cgroup /system.slice/nginx.service`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.duration < 0 {
				return fmt.Errorf("--duration cannot be negative: %v", a.duration)
			}
			a.describe, a.checkpoints = a.statusText, make(chan os.Signal, 1)
			signal.Notify(a.checkpoints, syscall.SIGUSR1)
			return a.look(cmd, args, a.attach)
		},
	}
	a.addFlags(cmd)
	cmd.Flags().DurationVar(&a.duration, "duration", 0, "detach after this `time`")
	return cmd
}

func (a *attachVerb) attach(ctx context.Context, opts tracer.Options) (tracer.Result, error) {
	ctx, detach := context.WithCancel(ctx)
	defer detach()
	keep := opts.Started
	opts.Started = func(pid int) {
		keep(pid)
		a.pid = pid
		if a.duration > 0 {
			time.AfterFunc(a.duration, detach)
		}
	}
	return a.target.Attach(ctx, opts)
}

func (a *attachVerb) announce(processes int) {
	others := ""
	if processes > 1 {
		others = " and " + describe.Count(processes-1, "other")
	}
	fmt.Fprintf(os.Stderr, "ortrace: attached to process %d%s; Ctrl-C detaches\n", a.pid, others)
}

// statusText announces the attach at its first call.
func (a *attachVerb) statusText(p tracer.Progress) string {
	if a.since.IsZero() {
		a.since = time.Now()
		a.announce(p.Processes)
	}
	line := fmt.Sprintf("%v: %s (%s alive), %s", time.Since(a.since).Truncate(time.Second),
		describe.Count(p.Threads, "thread"), describe.Number(p.LiveThreads), describe.Count(p.Destructors, "destructor call"))
	if p.LostEvents > 0 {
		line += ", " + describe.Count(p.LostEvents, "lost event")
	}
	if p.Activity != "" {
		line += "; " + p.Activity
	}
	return line
}
