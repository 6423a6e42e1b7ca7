package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/ui"
	"github.com/ortrace/ortrace/ui/checkout"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/spf13/cobra"
)

type reportVerb struct {
	verdict
	format, sourceDir string
}

func newReportCommand() *cobra.Command {
	var r reportVerb
	cmd := &cobra.Command{
		Use:   "report [flags] TRACE...",
		Short: "Print what one trace or many show",
		Long: `Report prints a trace's findings on standard output. It needs none of the traced binaries.

Given many traces, or a directory of them, it groups the findings by fingerprint and says
how often and where each occurred.

It exits with 0, with 123 if a finding reached --fail-on, or with 125 if a trace could not be read.`,
		Example: `  ortrace report server-4242.ortrace
  ortrace report --format sarif artifacts/ > ortrace.sarif
  ortrace report --format suppressions server-4242.ortrace >> ortrace.supp`,
		RunE: func(_ *cobra.Command, args []string) error { return r.run(args) },
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return []string{"ortrace"}, cobra.ShellCompDirectiveFilterFileExt
		},
	}
	cmd.Flags().StringVar(&r.format, "format", "text", "write this `format`: "+strings.Join(ui.Formats, ", "))
	cmd.Flags().StringVar(&r.sourceDir, "source-dir", "", "give source paths relative to this `directory` (default: the repository's root)")
	completeFrom(cmd, "format", ui.Formats)
	_ = cmd.MarkFlagDirname("source-dir") // The flag exists.
	r.addFlags(cmd)
	return cmd
}

func (r *reportVerb) run(args []string) error {
	if len(args) == 0 {
		return errors.New("report needs a trace, as in: ortrace report server-4242.ortrace")
	}
	if !slices.Contains(ui.Formats, r.format) {
		return fmt.Errorf("--format takes one of %s, not %q", strings.Join(ui.Formats, ", "), r.format)
	}
	root, err := r.root()
	if err := errors.Join(err, r.prepare()); err != nil {
		return err
	}
	paths, problems := findTraces(args)
	// The shape of the output follows from the arguments, and not from what a directory happens to hold.
	single := len(args) == 1 && slices.Equal(paths, args) && problems[args[0]] == nil
	if len(args) == 1 && problems[args[0]] != nil {
		return problems[args[0]]
	}

	d, l, status := digest.New(), newLoader(), 0
	var last *report.Report
	for i, path := range paths {
		label, err := path, problems[path]
		if !single {
			label = fmt.Sprintf("trace %d of %d", i+1, len(paths))
		}
		if err == nil {
			tl, findings, unreadable := l.load(path, label)
			if err = unreadable; err == nil {
				last, findings = r.judge(tl, findings)
				d.Add(path, last)
				status = max(status, r.status(tl, findings))
				continue
			}
		}
		l.line.clear()
		if single {
			return err
		}
		d.AddUnreadable(path, err)
		status = statusOf(err)
	}
	l.line.clear()
	if !single {
		last = nil
	}
	out := ui.Output{Digest: d, Single: last, Root: root, Version: release()}
	out.Options.Color = colorOn(os.Stdout)
	if err := toStdout(func() error { return out.Write(os.Stdout, r.format) }); err != nil {
		return err
	}
	return exitWith(status)
}

func (r *reportVerb) root() (checkout.Root, error) {
	if r.sourceDir == "" {
		return checkout.Find(), nil
	}
	if info, err := os.Stat(r.sourceDir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("--source-dir: %s is not a directory", r.sourceDir)
	}
	dir, err := filepath.Abs(r.sourceDir)
	return checkout.Root(dir), err
}

// findTraces replaces each directory by the traces under it, and drops repeats.
// A directory that gives none or cannot be read stays in the list, with its problem.
func findTraces(args []string) (paths []string, problems map[string]error) {
	problems = map[string]error{}
	seen := map[string]bool{}
	add := func(path string, problem error) {
		if clean := filepath.Clean(path); !seen[clean] {
			seen[clean], paths, problems[path] = true, append(paths, path), problem
		}
	}
	for _, arg := range args {
		if info, err := os.Stat(arg); err != nil || !info.IsDir() {
			add(arg, nil)
			continue
		}
		empty := true
		// The separator makes the walk follow a symbolic link to the directory. The function returns no error.
		_ = filepath.WalkDir(filepath.Clean(arg)+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && (entry.IsDir() || filepath.Ext(path) != ".ortrace") {
				return nil
			}
			add(path, cmp.Or(err, checkRegular(path)))
			empty = false
			return nil
		})
		if empty {
			add(arg, fmt.Errorf("%s: this directory holds no *.ortrace files", arg))
		}
	}
	return paths, problems
}

// checkRegular refuses a FIFO or a device, which could keep a reader waiting for ever.
func checkRegular(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s: not a regular file", path)
	}
	return err
}
