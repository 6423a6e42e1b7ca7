package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/names"
	"github.com/ortrace/ortrace/ui/text"
	"github.com/spf13/cobra"
)

func newSymbolizeCommand() *cobra.Command {
	var output string
	sources := names.Sources{Progress: say}
	cmd := &cobra.Command{
		Use:   "symbolize [--debug-dir DIR]... -o OUT TRACE",
		Short: "Give a trace of stripped binaries its names and lines",
		Long: `Symbolize copies a trace, and adds the names and lines that it finds in debug files or
unstripped binaries with the same build ids: under each --debug-dir, in /usr/lib/debug,
and on the servers of DEBUGINFOD_URLS. It needs none of the stripped binaries.

It exits with 125 if it has only a file of another build for some binary, or finds no file at all.`,
		Example: "  ortrace symbolize --debug-dir build/ -o named.ortrace server-4242.ortrace",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			sources.Debuginfod = strings.Fields(os.Getenv("DEBUGINFOD_URLS"))
			return symbolizeTrace(args[0], output, sources)
		},
	}
	cmd.Flags().StringArrayVar(&sources.Dirs, "debug-dir", nil, "search under this `directory`; may be repeated")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the new trace to this `file`")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("output"), cmd.MarkFlagDirname("debug-dir")))
	return cmd
}

func symbolizeTrace(path, output string, sources names.Sources) error {
	// The trace is read twice, which a pipe does not allow.
	if err := checkRegular(path); err != nil {
		return err
	}
	in, err := os.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	namer, err := names.Find(in, sources)
	if err != nil {
		return fmt.Errorf("cannot symbolize %s: %w", path, err)
	}
	defer namer.Close()
	found, refused := tellBuilds(namer.Builds)
	if !found {
		return errors.New("found none of the debug files: name their directory with --debug-dir, or set DEBUGINFOD_URLS")
	}
	if _, err := in.Seek(0, io.SeekStart); err != nil {
		return err
	}
	err = writeOutput(output, []string{path}, func(w io.Writer) error { return namer.Rewrite(w, in) })
	if err == nil && refused {
		return fmt.Errorf("%s lacks the names of the files that were refused", output)
	}
	return err
}

// tellBuilds says what was found for each binary that a reader will see. Found is also true if nothing was lacking.
func tellBuilds(builds []*names.Build) (found, refused bool) {
	builds = slices.DeleteFunc(slices.Clone(builds), func(b *names.Build) bool { return !b.Shown })
	for _, b := range builds {
		name, id := b.Module.Name(), b.Module.BuildID
		switch {
		case b.File != "":
			found = true
			say(name + ": names from " + b.File)
		case len(b.Refused) > 0:
			refused = true
			other := b.Refused[0]
			otherID := cmp.Or(other.BuildID, "missing")
			say(fmt.Sprintf("%s: refused %s, whose build id is %s and not %s", name, other.Path, otherID, id))
		case id == "":
			say(name + ": it has no build id, so no file can be matched to it; link it with --build-id")
		default:
			say(name + ": no debug file for build " + id)
		}
	}
	return found || len(builds) == 0, refused
}

// say prints a remark on standard error.
func say(remark string) { fmt.Fprintln(os.Stderr, "ortrace:", text.Line(remark)) }
