package main

import (
	"github.com/ortrace/ortrace/tracer/diagnose"
	"github.com/ortrace/ortrace/tracer/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// loadTrace reads a trace file and diagnoses it.
func loadTrace(path string) (*timeline.Timeline, []trace.Finding, error) {
	tl, err := timeline.Read(path)
	if err != nil {
		return nil, nil, err
	}
	return tl, diagnose.Findings(tl), nil
}
