package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/ortrace/ortrace/tracer"
	"github.com/ortrace/ortrace/ui/text"
	"github.com/spf13/cobra"
)

func newAttachCommand() *cobra.Command {
	var t tracing
	var duration time.Duration
	cmd := &cobra.Command{
		Use:   "attach [flags] PID",
		Short: "Trace a running process",
		Long: `Attach traces a running process until it exits, --duration has passed or you press
Ctrl-C. It first recovers the threads, keys and handlers that the process already has.`,
		Example: `  ortrace attach 4242
  ortrace attach --duration 30s -o server.ortrace $(pidof server)`,
		Args: onePID,
		RunE: func(cmd *cobra.Command, args []string) error {
			if duration < 0 {
				return fmt.Errorf("--duration cannot be negative: %v", duration)
			}
			var since time.Time
			t.describe = func(p tracer.Progress) string { return attachStatus(time.Since(since), p) }
			return t.look(cmd.Context(), args[0], func(ctx context.Context, pid int, opts tracer.Options) (tracer.Result, error) {
				ctx, detach := context.WithCancel(ctx)
				defer detach()
				keep := opts.Started
				opts.Started = func(pid int) {
					keep(pid)
					if since = time.Now(); duration > 0 {
						time.AfterFunc(duration, detach)
					}
					if !t.quiet {
						fmt.Fprintf(os.Stderr, "ortrace: attached to process %d; Ctrl-C detaches\n", pid)
					}
				}
				return tracer.Attach(ctx, pid, opts)
			})
		},
	}
	t.addFlags(cmd)
	cmd.Flags().DurationVar(&duration, "duration", 0, "detach after this `time`")
	return cmd
}

func attachStatus(elapsed time.Duration, p tracer.Progress) string {
	line := fmt.Sprintf("%v: %s (%s alive), %s", elapsed.Truncate(time.Second),
		text.Count(p.Threads, "thread"), text.Number(p.LiveThreads), text.Count(p.Destructors, "destructor call"))
	if p.LostEvents > 0 {
		line += ", " + text.Count(p.LostEvents, "lost event")
	}
	if p.Activity != "" {
		line += "; " + p.Activity
	}
	return line
}
