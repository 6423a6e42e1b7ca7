//go:build amd64 || arm64

package main

import (
	"context"

	"github.com/ortrace/ortrace/tracer"
	"github.com/spf13/cobra"
)

func newSnapshotCommand() *cobra.Command {
	var t looking
	cmd := &cobra.Command{
		Use:   "snapshot [flags] PID...",
		Short: "Take one look at a live or hung process",
		Long: `Snapshot shows every thread's stack, its phase and what it waits for, and explains
a deadlock in teardown. The process and each of its descendants are stopped for a
moment and left running.`,
		Example: "  ortrace snapshot 4242",
		RunE: func(cmd *cobra.Command, args []string) error {
			return t.look(cmd, args, func(ctx context.Context, opts tracer.Options) (tracer.Result, error) {
				return t.target.Snapshot(ctx, opts)
			})
		},
	}
	t.addFlags(cmd)
	return cmd
}
