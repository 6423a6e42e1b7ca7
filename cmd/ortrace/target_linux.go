//go:build amd64 || arm64

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/ortrace/ortrace/tracer"
	"github.com/ortrace/ortrace/ui/text"
	"github.com/spf13/cobra"
)

// looking is what attach and snapshot have in common.
type looking struct {
	tracing
	target tracer.Target
}

func (l *looking) addFlags(cmd *cobra.Command) {
	l.tracing.addFlags(cmd)
	cmd.Flags().StringVar(&l.target.Cgroup, "cgroup", "", "take every process of the control group at this `path`")
	cmd.Flags().BoolVar(&l.target.NoChildren, "no-children", false, "leave out the descendants that already exist")
	cmd.MarkFlagsMutuallyExclusive("cgroup", "no-children")
}

// parseTarget reads the process ids, of which one argument may hold many, as the quoted output of pidof does.
func (l *looking) parseTarget(cmd *cobra.Command, args []string) error {
	for field := range strings.FieldsSeq(strings.Join(args, " ")) {
		pid, err := strconv.Atoi(field)
		if err != nil || pid <= 0 {
			return fmt.Errorf("%q is not a process id", field)
		}
		l.target.PIDs = append(l.target.PIDs, pid)
	}
	switch byGroup := cmd.Flags().Changed("cgroup"); {
	case byGroup && l.target.Cgroup == "":
		return errors.New("--cgroup is empty, as the control group of a unit that is not running is")
	case byGroup && len(args) > 0:
		return errors.New("give either process ids or --cgroup, not both")
	case !byGroup && len(l.target.PIDs) == 0:
		return fmt.Errorf("%s needs a process id or --cgroup; see '%s --help'", cmd.Name(), cmd.CommandPath())
	}
	return nil
}

// targetName returns what to name the trace after.
func (l *looking) targetName() string {
	if l.target.Cgroup != "" {
		return l.target.Cgroup
	}
	// The tracer says why a process cannot be read.
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", l.target.PIDs[0]))
	return strings.TrimSpace(string(name))
}

// looker is a way to trace running processes.
type looker func(context.Context, tracer.Options) (tracer.Result, error)

func (l *looking) look(cmd *cobra.Command, args []string, start looker) error {
	if err := l.parseTarget(cmd, args); err != nil {
		return err
	}
	if err := l.prepare(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	status := 0
	err := l.record(text.Safe(l.targetName()),
		func(opts tracer.Options) (tracer.Result, error) { return start(ctx, opts) },
		func(rec *recording) error {
			status = l.status(rec.timeline, rec.findings)
			return l.present(rec, os.Stdout)
		})
	if err != nil {
		return err
	}
	return exitWith(status)
}
