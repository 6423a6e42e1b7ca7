package main

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/ortrace/ortrace/tracer/diagnose"
	"github.com/spf13/cobra"
)

func newExplainCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "explain [CLASS]",
		Short:     "Explain a class of finding, or list them",
		Example:   "  ortrace explain static-order",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: diagnose.Classes(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
				for _, class := range diagnose.Classes() {
					fmt.Fprintf(table, "%s\t%s\n", class, diagnose.Title(class))
				}
				return table.Flush()
			}
			page, ok := diagnose.Explain(strings.ToLower(strings.Trim(args[0], "[]")))
			if !ok {
				return fmt.Errorf("unknown class %q; the classes are %s", args[0], strings.Join(diagnose.Classes(), ", "))
			}
			_, err := fmt.Fprint(cmd.OutOrStdout(), page)
			return err
		},
	}
}
