package main

import (
	"github.com/ortrace/ortrace/tracer"
	"github.com/spf13/cobra"
)

func newSnapshotCommand() *cobra.Command {
	var t tracing
	cmd := &cobra.Command{
		Use:   "snapshot [flags] PID",
		Short: "Take one look at a live or hung process",
		Long: `Snapshot shows every thread's stack, its phase and what it waits for, and explains
a deadlock in teardown. The process is stopped for a moment and left running.`,
		Example: "  ortrace snapshot 4242",
		Args:    onePID,
		RunE: func(cmd *cobra.Command, args []string) error {
			return t.look(cmd.Context(), args[0], tracer.Snapshot)
		},
	}
	t.addFlags(cmd)
	return cmd
}
