package otlp

import (
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/text"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
)

// maxStopped bounds the processes that have spans only because they were stopped.
const maxStopped = 256

// The sizes of ids, in bytes.
const (
	traceIDSize = 16
	spanIDSize  = 8
)

// addShutdowns adds the command, each process that something is wrong with, and each that was stopped: by a
// signal, or along with its parent. The other processes of a build or a test suite are no shutdowns.
func (b *batch) addShutdowns(r *report.Report) {
	wrong, problems := map[int]bool{}, map[int]string{}
	for _, f := range slices.Backward(r.Findings) {
		wrong[f.PID] = wrong[f.PID] || f.Severity != "note"
		if f.Severity == "error" {
			problems[f.PID] = f.Title
		}
	}
	for _, f := range r.Failures {
		if f.Kind != report.FailureStatus {
			wrong[f.PID], problems[f.PID] = true, f.Summary
		}
	}
	stopped := 0
	for _, p := range b.timeline.Processes {
		parent := b.shutdowns[p.Parent]
		if parent != nil && (b.clock(p.End) < parent.StartTimeUnixNano || b.clock(p.Start) > parent.StartTimeUnixNano) {
			parent = nil
		}
		ended := p.Outcome.Kind != trace.OutcomeUnknown && p.Outcome.Kind != trace.OutcomeDetached
		switch {
		case p.Next != nil:
		case wrong[p.PID] || p == b.timeline.Root() && (ended || p.Stop != nil):
			b.addShutdown(p, parent, problems[p.PID])
		case (p.Stop != nil || parent != nil && ended) && stopped < maxStopped:
			b.addShutdown(p, parent, "")
			stopped++
		}
	}
}

func (b *batch) addShutdown(p *timeline.Process, parent *tracepb.Span, problem string) {
	account := report.Account(b.timeline, p)
	start := beginning(p, account)
	span := b.addSpan(parent, "shutdown "+account.Name, start, p.End-start)
	span.Attributes = []*commonpb.KeyValue{
		number("process.pid", p.PID),
		word("process.executable.name", account.Name),
		word("ortrace.outcome", account.Outcome.Kind),
		word("ortrace.summary", account.Summary),
	}
	if code := account.Outcome.Code; code != nil {
		span.Attributes = append(span.Attributes, number("process.exit.code", *code))
	}
	if account.Outcome.Signal != "" {
		span.Attributes = append(span.Attributes, word("ortrace.signal", account.Outcome.Signal))
	}
	if problem != "" {
		span.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: clean(problem)}
	}
	b.shutdowns[p] = span
	for _, episode := range account.Teardown {
		if episode.Time >= start {
			b.addEpisode(span, episode)
		}
	}
}

// beginning returns when a process began to stop. A thread or a library that ended well before that is no part of it.
func beginning(p *timeline.Process, account report.Process) time.Duration {
	start := p.End
	for _, e := range account.Teardown {
		if e.Kind == "shutdown" || e.Kind == "exit" || !e.Finished {
			start = min(start, e.Time)
		}
	}
	// With no signal, a shutdown call counts if the process went on to end, and not back to its work.
	const promptly = time.Second
	for _, e := range slices.Backward(account.Teardown) {
		if e.Kind == "shutdown-call" && p.Stop == nil && e.Time+e.Duration+promptly >= start {
			start = min(start, e.Time)
		}
	}
	return start
}

func (b *batch) addEpisode(parent *tracepb.Span, e report.Episode) {
	span := b.addSpan(parent, e.Kind, e.Time, e.Duration)
	span.Attributes = []*commonpb.KeyValue{
		number("thread.id", e.TID), word("ortrace.summary", e.Text), number("ortrace.count", e.Count),
	}
	markUnfinished(span, e.Finished)
	around := []*tracepb.Span{span}
	for _, c := range e.Calls {
		around = around[:min(c.Depth+1, len(around))]
		call := b.addSpan(around[len(around)-1], c.Text, c.Time, c.Duration)
		call.Attributes = []*commonpb.KeyValue{word("ortrace.summary", c.Text), number("ortrace.count", c.Count)}
		if f := c.Function; f != nil {
			call.Name = text.Safe(describe.Short(f.Function))
			call.Attributes = append(call.Attributes, word("code.function.name", f.Function))
			if f.File != "" {
				call.Attributes = append(call.Attributes, word("code.file.path", f.File), number("code.line.number", f.Line))
			}
		}
		markUnfinished(call, c.Finished)
		around = append(around, call)
	}
}

func markUnfinished(span *tracepb.Span, finished bool) {
	if !finished {
		yes := &commonpb.AnyValue{Value: &commonpb.AnyValue_BoolValue{BoolValue: true}}
		span.Attributes = append(span.Attributes, &commonpb.KeyValue{Key: "ortrace.unfinished", Value: yes})
	}
}

// addSpan starts a new OpenTelemetry trace unless the span has a parent.
func (b *batch) addSpan(parent *tracepb.Span, name string, start, length time.Duration) *tracepb.Span {
	span := &tracepb.Span{
		Name: text.Safe(name), Kind: tracepb.Span_SPAN_KIND_INTERNAL,
		TraceId: b.id(traceIDSize, len(b.spans)), SpanId: b.id(spanIDSize, len(b.spans)),
		StartTimeUnixNano: b.clock(start), EndTimeUnixNano: b.clock(start + max(length, 0)),
	}
	if parent != nil {
		span.TraceId, span.ParentSpanId = parent.TraceId, parent.SpanId
	}
	b.spans = append(b.spans, span)
	return span
}
