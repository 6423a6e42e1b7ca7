//go:build !linux || !(amd64 || arm64)

package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// tracingCommands explains why the verbs that make traces are absent here.
func tracingCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use: "run", Aliases: []string{"attach", "snapshot", "doctor"}, Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return fmt.Errorf("%s needs Linux on x86-64 or arm64; this build only reads traces", cmd.CalledAs())
		},
	}}
}
