package main

import (
	"fmt"
	"io"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/ui/otlp"
	"github.com/ortrace/ortrace/ui/report"
)

// newSender returns an exporter that is ready to send, or says which variable is wrong.
func newSender() (*otlp.Exporter, error) {
	exporter, err := otlp.New(release())
	if err != nil {
		return nil, err
	}
	return exporter, exporter.Aim()
}

// exportOTLP writes traces to a file, or without one sends them to the collector.
func exportOTLP(args []string, output string) error {
	paths, problems := findTraces(args)
	if output == "" {
		sender, err := newSender()
		if err != nil {
			return err
		}
		return eachReport(paths, problems, sender.Send)
	}
	exporter, err := otlp.New(release())
	if err != nil {
		return err
	}
	return writeOutput(output, paths, func(w io.Writer) error {
		return eachReport(paths, problems, func(tl *timeline.Timeline, r *report.Report) error {
			return exporter.Write(w, tl, r)
		})
	})
}

// eachReport passes over a trace that cannot be read, with a message and a status, and stops at any other error.
func eachReport(paths []string, problems map[string]error, use func(*timeline.Timeline, *report.Report) error) error {
	status := 0
	for _, path := range paths {
		if problems[path] != nil {
			status = statusOf(problems[path])
			continue
		}
		tl, findings, err := loadTrace(path, false)
		if err != nil {
			status = statusOf(err)
			continue
		}
		r, _ := new(verdict).judge(tl, findings)
		if err := use(tl, r); err != nil {
			return fmt.Errorf("the export stopped at %s: %w", path, err)
		}
	}
	return exitWith(status)
}
