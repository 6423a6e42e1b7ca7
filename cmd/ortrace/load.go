package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/diagnose"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Progress appears once reading has taken progressDelay, and then changes every progressInterval.
const (
	progressDelay    = 400 * time.Millisecond
	progressInterval = 100 * time.Millisecond
)

// loader reads traces, and shows on a terminal how far it is.
type loader struct {
	line  statusLine
	quiet bool
	// next is when the line is due to change.
	next time.Time
}

func newLoader() *loader { return &loader{next: time.Now().Add(progressDelay)} }

// loadTrace reads a trace file and diagnoses it.
func loadTrace(path string, quiet bool) (*timeline.Timeline, []trace.Finding, error) {
	l := newLoader()
	l.quiet = quiet
	defer l.line.clear()
	return l.load(path, "the trace")
}

// load is loadTrace for one of many, which the progress line calls by a label. Every error names the path.
func (l *loader) load(path, label string) (*timeline.Timeline, []trace.Finding, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	in := &meteredFile{loader: l, file: f, label: label}
	if info, err := f.Stat(); err == nil {
		in.size = info.Size()
	}
	tl, err := timeline.Decode(in)
	if named := (*fs.PathError)(nil); errors.As(err, &named) {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	l.progress("examining " + label)
	return tl, diagnose.Findings(tl), nil
}

func (l *loader) progress(activity string) {
	if now := time.Now(); now.After(l.next) && !l.quiet {
		l.next = now.Add(progressInterval)
		l.line.show("ortrace: " + activity)
	}
}

// meteredFile reports its progress as it is read. A pipe has no size.
type meteredFile struct {
	loader     *loader
	file       *os.File
	label      string
	read, size int64
}

func (m *meteredFile) Read(p []byte) (int, error) {
	if m.size > 0 {
		m.loader.progress(fmt.Sprintf("reading %s, %d%%", m.label, min(100*m.read/m.size, 100)))
	} else {
		m.loader.progress(fmt.Sprintf("reading %s, %d kB", m.label, m.read/1000))
	}
	n, err := m.file.Read(p)
	m.read += int64(n)
	return n, err
}
