package main

import (
	"fmt"
	"os"

	"github.com/ortrace/ortrace/ui/report"
	"github.com/spf13/cobra"
)

func newReportCommand() *cobra.Command {
	var v verdict
	var format string
	cmd := &cobra.Command{
		Use:   "report [flags] TRACE",
		Short: "Print what a trace shows",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := v.prepare(); err != nil {
				return err
			}
			tl, findings, err := loadTrace(args[0])
			if err != nil {
				return err
			}
			r, findings := v.judge(tl, findings)
			switch format {
			case "text":
				err = r.Text(os.Stdout, report.Options{Color: colorOn(os.Stdout)})
			case "json":
				err = r.JSON(os.Stdout)
			default:
				err = fmt.Errorf("unknown format %q", format)
			}
			if err != nil {
				return err
			}
			return exitWith(v.status(findings))
		},
	}
	cmd.Flags().StringVar(&format, "format", "text", "text or json")
	v.addFlags(cmd)
	return cmd
}
