package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/ortrace/ortrace/tracer/analysis/diagnose"
	"github.com/ortrace/ortrace/ui/suppress"
	"github.com/spf13/cobra"
)

func newExplainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain [CLASS]",
		Short: "Explain a class of finding, or list them",
		Example: `  ortrace explain
  ortrace explain static-order`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: diagnose.Classes(),
		RunE: func(cmd *cobra.Command, args []string) error {
			return toStdout(func() error { return explain(cmd.OutOrStdout(), args) })
		},
	}
}

func explain(out io.Writer, args []string) error {
	if len(args) == 0 {
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		for _, class := range diagnose.Classes() {
			fmt.Fprintf(table, "%s\t%s\n", class, diagnose.Title(class))
		}
		return table.Flush()
	}
	// A report gives the class in brackets.
	class := strings.ToLower(strings.Trim(args[0], "[] "))
	page, ok := diagnose.Explain(class)
	if !ok {
		return fmt.Errorf("unknown class %q; the nearest is %q, and 'ortrace explain' lists them all", args[0], suppress.Nearest(class, diagnose.Classes()))
	}
	_, err := io.WriteString(out, page)
	return err
}
