// Package otlp gives a trace to OpenTelemetry: each shutdown as spans, and each finding as a log record.
// It is internal to ortrace.
package otlp

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/text"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/slim/otlp/logs/v1"
	resourcepb "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
)

// batch is one trace in OpenTelemetry's terms.
type batch struct {
	timeline *timeline.Timeline
	// spell is how an id is given to the encoder.
	spell func(id []byte) []byte

	spans   []*tracepb.Span
	records []*logspb.LogRecord
	// shutdowns has the span of each process that has one.
	shutdowns map[*timeline.Process]*tracepb.Span
}

// messages returns the spans and the log records of a trace. Either is nil if there are none.
// On the wire they are the same as the requests of the two export services.
func (e *Exporter) messages(
	tl *timeline.Timeline, r *report.Report, spell func([]byte) []byte,
) (*tracepb.TracesData, *logspb.LogsData) {
	b := &batch{timeline: tl, spell: spell, shutdowns: map[*timeline.Process]*tracepb.Span{}}
	b.addShutdowns(r)
	b.addRecords(r)
	resource := &resourcepb.Resource{Attributes: e.describe(tl)}
	scope := &commonpb.InstrumentationScope{Name: "ortrace", Version: e.version}
	var traces *tracepb.TracesData
	if len(b.spans) > 0 {
		traces = &tracepb.TracesData{ResourceSpans: []*tracepb.ResourceSpans{
			{Resource: resource, ScopeSpans: []*tracepb.ScopeSpans{{Scope: scope, Spans: b.spans}}},
		}}
	}
	var logs *logspb.LogsData
	if len(b.records) > 0 {
		logs = &logspb.LogsData{ResourceLogs: []*logspb.ResourceLogs{
			{Resource: resource, ScopeLogs: []*logspb.ScopeLogs{{Scope: scope, LogRecords: b.records}}},
		}}
	}
	return traces, logs
}

// describe returns the attributes of the resource. What the environment says comes before what the trace does.
func (e *Exporter) describe(tl *timeline.Timeline) (list []*commonpb.KeyValue) {
	values := map[string]string{"host.name": tl.Begin.Host, "os.type": "linux", "service.name": "unknown_service"}
	if root := tl.Root(); root != nil {
		values["service.name"] = root.Name()
	} else if len(tl.Begin.Command) > 0 {
		values["service.name"] = path.Base(tl.Begin.Command[0])
	}
	maps.Copy(values, e.resource)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if values[key] != "" {
			list = append(list, word(key, values[key]))
		}
	}
	return list
}

// id is the same whenever one trace is exported, so that a back end can tell a second delivery.
func (b *batch) id(size, serial int) []byte {
	begin := b.timeline.Begin
	sum := sha256.Sum256(fmt.Append(nil, begin.Host, begin.UnixNano, b.timeline.Processes[0].PID, size, serial))
	return b.spell(sum[:size])
}

func (b *batch) clock(t time.Duration) uint64 { return uint64(b.timeline.Begin.UnixNano + int64(t)) }

func (b *batch) addRecords(r *report.Report) {
	severities := map[string]logspb.SeverityNumber{
		"error":   logspb.SeverityNumber_SEVERITY_NUMBER_ERROR,
		"warning": logspb.SeverityNumber_SEVERITY_NUMBER_WARN,
	}
	for _, f := range r.Findings {
		at := b.timeline.End
		if len(f.Evidence) > 0 {
			at = f.Evidence[len(f.Evidence)-1].Time
		}
		b.addRecord(f.PID, at, &logspb.LogRecord{
			EventName: "ortrace.finding", Body: value(f.Summary), SeverityText: f.Severity,
			SeverityNumber: cmp.Or(severities[f.Severity], logspb.SeverityNumber_SEVERITY_NUMBER_INFO),
			Attributes: []*commonpb.KeyValue{
				word("ortrace.fingerprint", f.Fingerprint),
				word("ortrace.class", f.Class),
				word("ortrace.confidence", f.Confidence),
				number("ortrace.count", f.Count),
				word("ortrace.title", f.Title),
				word("ortrace.report", f.Text(report.Options{})),
			},
		})
	}
	for _, f := range r.Failures {
		if f.Kind == report.FailureStatus {
			continue
		}
		at := b.timeline.End
		if p := b.process(f.PID, at); p != nil {
			at = p.End
		}
		b.addRecord(f.PID, at, &logspb.LogRecord{
			EventName: "ortrace.failure", Body: value(f.Summary), SeverityText: "error", SeverityNumber: severities["error"],
			Attributes: []*commonpb.KeyValue{word("ortrace.failure", f.Kind), word("ortrace.report", f.Text())},
		})
	}
}

func (b *batch) addRecord(pid int, at time.Duration, record *logspb.LogRecord) {
	record.TimeUnixNano, record.ObservedTimeUnixNano = b.clock(at), b.clock(b.timeline.End)
	record.Attributes = append(record.Attributes, number("process.pid", pid))
	if span := b.shutdowns[b.process(pid, at)]; span != nil {
		record.TraceId, record.SpanId = span.TraceId, span.SpanId
	}
	b.records = append(b.records, record)
}

// process returns the program that a pid ran at a time, or nil.
func (b *batch) process(pid int, at time.Duration) *timeline.Process {
	for _, p := range slices.Backward(b.timeline.Processes) {
		if p.PID == pid && p.Start <= at {
			return p
		}
	}
	return nil
}

// clean makes a program's text safe for a back end's pages, and valid UTF-8 as the protocol demands.
func clean(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = text.Safe(line)
	}
	return strings.Join(lines, "\n")
}

func value(s string) *commonpb.AnyValue {
	return &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: clean(s)}}
}

func word(key, s string) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: clean(key), Value: value(s)}
}

func number(key string, n int) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: int64(n)}}}
}
