package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/chart"
	"github.com/ortrace/ortrace/ui/perfetto"
	"github.com/ortrace/ortrace/ui/profile"
	"github.com/ortrace/ortrace/ui/web"
)

type exporter func(io.Writer, *timeline.Timeline, []trace.Finding) error

func exporterFor(format string) (exporter, error) {
	charted := func(write func(io.Writer, *chart.Chart) error) exporter {
		return func(w io.Writer, tl *timeline.Timeline, findings []trace.Finding) error {
			return write(w, chart.Build(tl, findings))
		}
	}
	switch format {
	case "pprof":
		return profile.Write, nil
	case "perfetto":
		return charted(perfetto.Write), nil
	case "html":
		return charted(web.WriteHTML), nil
	}
	return nil, fmt.Errorf("--format must be pprof, perfetto, html or otlp, not %q", format)
}

func newExportCommand() *cobra.Command {
	var format, output string
	cmd := &cobra.Command{
		Use:   "export --format pprof|perfetto|html|otlp [-o FILE] TRACE...",
		Short: "Convert a trace for pprof, Perfetto or OpenTelemetry, or into one offline web page",
		Long: `Export writes a trace in another format. Only otlp takes many traces, or a directory of
them, and without -o it sends them to the collector at OTEL_EXPORTER_OTLP_ENDPOINT.`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if format == "otlp" {
				return exportOTLP(args, output)
			}
			write, err := exporterFor(format)
			if err != nil {
				return err
			}
			if output == "" || len(args) > 1 {
				return fmt.Errorf("--format %s takes one trace, and an output file with -o", format)
			}
			tl, findings, err := loadTrace(args[0], false)
			if err != nil {
				return err
			}
			return writeOutput(output, args, func(w io.Writer) error { return write(w, tl, findings) })
		},
	}
	cmd.Flags().StringVar(&format, "format", "", "write `FORMAT`: pprof, perfetto, html or otlp")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to `FILE`, or to standard output if it is -")
	cobra.CheckErr(cmd.MarkFlagRequired("format"))
	return cmd
}
