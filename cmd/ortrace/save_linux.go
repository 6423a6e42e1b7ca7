//go:build amd64 || arm64

package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// save writes a finished copy of a trace that goes on, as NAME.1.ortrace or under the next free number.
// A copy that cannot be written costs a message.
func (t *tracing) save(out *outFile, name string) {
	var path string
	for n, taken := 1, true; taken; n++ {
		path = fmt.Sprintf("%s.%d%s", strings.TrimSuffix(name, traceSuffix), n, traceSuffix)
		_, err := os.Lstat(path)
		taken = err == nil
	}
	in, err := os.Open(out.content())
	if err == nil {
		defer in.Close()
		err = writeWhole(path, func(w io.Writer) error { return copyAsDetached(w, in) })
	}
	t.line.clear()
	if err != nil {
		say("cannot save a copy of the trace: " + err.Error())
	} else if !t.quiet {
		say("saved " + path)
	}
}

// copyAsDetached copies a trace that has no end yet, and ends it as a detach would have.
func copyAsDetached(out io.Writer, in io.Reader) error {
	reader, err := trace.NewReader(in)
	if err != nil {
		return err
	}
	// A Writer repeats its first error, so only the last call is checked.
	writer := trace.NewWriter(out)
	live, now := map[int]bool{}, time.Duration(0)
	for {
		event, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return writer.Close()
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			break
		} else if err != nil {
			return err
		}
		switch e := event.(type) {
		case *trace.ProcessStart:
			live[e.PID] = true
		case *trace.ProcessExit:
			delete(live, e.PID)
		}
		now = max(now, event.Where().Time)
		_ = writer.Write(event)
	}
	for _, pid := range slices.Sorted(maps.Keys(live)) {
		at := trace.At{Time: now, PID: pid, TID: pid}
		_ = writer.Write(&trace.ProcessExit{At: at, Outcome: trace.Outcome{Kind: trace.OutcomeDetached}})
	}
	// With no End, the outcome of the trace is that of its first process.
	return writer.Close()
}
