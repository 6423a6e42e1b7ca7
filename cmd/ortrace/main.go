// Command ortrace traces how threads and processes end, and says why they crash or hang there.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/ortrace/ortrace/internal/heap"
	"github.com/ortrace/ortrace/ui/text"
	"github.com/spf13/cobra"
)

// The exit statuses of ortrace's own. Otherwise run exits as its command did.
const (
	statusFindings      = 123
	statusTimeout       = 124
	statusFailure       = 125
	statusNotExecutable = 126
	statusNotFound      = 127
	statusSignal        = 128
)

// exitError ends ortrace with a status, and with a message if err is set.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", e.status) }

// exitWith returns the error by which a verb exits silently with a status.
func exitWith(status int) error {
	if status == 0 {
		return nil
	}
	return exitError{status: status}
}

func main() {
	heap.MakeRoom()
	os.Exit(statusOf(newRootCommand().Execute()))
}

func statusOf(err error) int {
	if err == nil {
		return 0
	}
	exit := exitError{statusFailure, err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "ortrace:", text.Safe(exit.err.Error()))
	}
	return exit.status
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ortrace",
		Short: "Find out why a program crashes or hangs as its threads end",
		Long: `ortrace records thread exits, key destructors, exit handlers and library unloads
in an unmodified Linux program, and states the root cause of a crash or a hang there.`,
		Example: `  ortrace run -- ./server --port 8080
  ortrace ui server-4242.ortrace
  ortrace snapshot 4242`,
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	cobra.EnableCommandSorting = false
	root.AddCommand(tracingCommands()...)
	root.AddCommand(
		newReportCommand(),
		newDiffCommand(),
		newUICommand(),
		newExportCommand(),
		newSymbolizeCommand(),
		newExplainCommand(),
	)
	return root
}
