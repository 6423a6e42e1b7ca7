package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ortrace/ortrace/ui/diff"
)

func newDiffCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "diff [flags] GOOD BAD",
		Short: "Say what changed between two traces",
		Long: `Diff compares the findings of two traces, the order of their destructors and unloads, the threads
alive at exit, and the time of each destructor. It matches by name, so two builds compare.`,
		Example: "  ortrace diff passed.ortrace crashed.ortrace",
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("diff needs two traces, as in: ortrace diff passed.ortrace crashed.ortrace")
			}
			if format != "text" && format != "json" {
				return fmt.Errorf("--format takes text or json, not %q", format)
			}
			var sides [2]diff.Trace
			for i, path := range args {
				tl, findings, err := loadTrace(path, false)
				if err != nil {
					return err
				}
				sides[i] = diff.Trace{Timeline: tl, Findings: findings}
			}
			d := diff.New(sides[0], sides[1])
			if format == "json" {
				return toStdout(func() error { return d.JSON(os.Stdout) })
			}
			return toStdout(func() error { return d.Text(os.Stdout) })
		},
	}
	cmd.Flags().StringVar(&format, "format", "text", "write this `format`: text or json")
	completeFrom(cmd, "format", []string{"text", "json"})
	return cmd
}
