// Package collector checks the OTLP export against the OpenTelemetry Collector's own receiver and data model.
package collector

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
)

// received is what came out of the collector's pipelines.
type received struct {
	mu    sync.Mutex
	spans map[pcommon.SpanID]ptrace.Span
	// findings has the records of each "service host fingerprint".
	findings map[string][]plog.LogRecord
}

func newReceived() *received {
	return &received{spans: map[pcommon.SpanID]ptrace.Span{}, findings: map[string][]plog.LogRecord{}}
}

func (r *received) addTraces(_ context.Context, traces ptrace.Traces) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range traces.ResourceSpans().All() {
		for _, span := range resource.ScopeSpans().At(0).Spans().All() {
			r.spans[span.SpanID()] = span
		}
	}
	return nil
}

func (r *received) addLogs(_ context.Context, logs plog.Logs) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range logs.ResourceLogs().All() {
		from := resource.Resource().Attributes().AsRaw()
		for _, record := range resource.ScopeLogs().At(0).LogRecords().All() {
			fingerprint := record.Attributes().AsRaw()["ortrace.fingerprint"]
			key := fmt.Sprintf("%v %v %v", from["service.name"], from["host.name"], fingerprint)
			r.findings[key] = append(r.findings[key], record)
		}
	}
	return nil
}

// want checks that there were as many shutdowns as findings, all of one bug and each tied to its own.
func (r *received) want(t *testing.T, key string, traces int) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.findings) != 1 || len(r.findings[key]) != traces {
		t.Fatalf("got %d findings of %q among %v, want %d", len(r.findings[key]), key, r.findings, traces)
	}
	ids, destructors := map[pcommon.TraceID]bool{}, 0
	for _, record := range r.findings[key] {
		span, ok := r.spans[record.SpanID()]
		if !ok || span.TraceID() != record.TraceID() || span.Status().Code() != ptrace.StatusCodeError {
			t.Fatalf("the finding %q has no failed span", record.Body().Str())
		}
		ids[span.TraceID()] = true
	}
	for _, span := range r.spans {
		parent, ok := r.spans[span.ParentSpanID()]
		if !span.ParentSpanID().IsEmpty() && (!ok || parent.TraceID() != span.TraceID()) {
			t.Fatalf("the span %q has lost its parent", span.Name())
		}
		if span.Name() == "flush_counters" {
			destructors++
		}
	}
	if len(ids) != traces || destructors != traces {
		t.Errorf("got %d traces and %d spans of the handler, want %d", len(ids), destructors, traces)
	}
}

type host struct{}

func (host) GetExtensions() map[component.ID]component.Component { return nil }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start runs the receiver on loopback until the test ends, and points ortrace at it.
func start(t *testing.T) *received {
	t.Helper()
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	free.Close()

	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	given := confmap.NewFromStringMap(map[string]any{"protocols::http::endpoint": address})
	if err := given.Unmarshal(config); err != nil {
		t.Fatal(err)
	}
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: component.TelemetrySettings{
		Logger: zap.NewNop(), TracerProvider: tracenoop.NewTracerProvider(), MeterProvider: metricnoop.NewMeterProvider(),
	}}
	r := newReceived()
	pipelines := []component.Component{
		must(factory.CreateTraces(t.Context(), settings, config, must(consumer.NewTraces(r.addTraces)))),
		must(factory.CreateLogs(t.Context(), settings, config, must(consumer.NewLogs(r.addLogs)))),
	}
	for _, pipeline := range pipelines {
		if err := pipeline.Start(t.Context(), host{}); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = pipeline.Shutdown(context.Background()) })
	}
	aim(t, address)
	return r
}

func aim(t *testing.T, address string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+address)
}

func TestCollector(t *testing.T) {
	source := fixture.Path("internal", "reports", "testdata", "late_crash.c")
	builds := []string{fixture.Build(t, source), fixture.Build(t, source, "-O0")}
	ortrace, dir := fixture.Ortrace(t), fixture.Dir(t)
	first := filepath.Join(dir, "0.ortrace")
	const traces = 100
	run := func(t *testing.T, path, program string, flags ...string) fixture.Result {
		t.Helper()
		args := append([]string{"run", "--quiet", "--backend", "ptrace", "-o", path}, flags...)
		result := fixture.Exec(t, ortrace, append(args, program)...)
		if result.Status != 139 {
			t.Fatalf("status %d: %s", result.Status, result.Stderr)
		}
		return result
	}

	live := start(t)
	run(t, first, builds[0])
	if len(live.spans)+len(live.findings) > 0 {
		t.Fatal("something was sent unasked")
	}
	for i := range traces {
		run(t, filepath.Join(dir, fmt.Sprint(i, ".ortrace")), builds[i%2], "--otlp")
	}
	key := "late_crash " + must(os.Hostname()) + " " + fixture.ReadReport(t, first).Findings[0].Fingerprint
	live.want(t, key, traces)

	t.Run("export sends the same again", func(t *testing.T) {
		again := start(t)
		t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
		t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
		fixture.Run(t, ortrace, "export", "--format", "otlp", dir)
		again.want(t, key, traces)
		for id := range live.spans {
			if _, ok := again.spans[id]; !ok {
				t.Fatalf("the span %v has another id now", id)
			}
		}
	})
	t.Run("a file", func(t *testing.T) {
		read := newReceived()
		for line := range strings.Lines(fixture.Run(t, ortrace, "export", "--format", "otlp", "-o", "-", dir)) {
			_ = read.addTraces(t.Context(), must(new(ptrace.JSONUnmarshaler).UnmarshalTraces([]byte(line))))
			_ = read.addLogs(t.Context(), must(new(plog.JSONUnmarshaler).UnmarshalLogs([]byte(line))))
		}
		read.want(t, key, traces)
	})
	t.Run("a collector that is down", func(t *testing.T) {
		// The port stays the test's own, and hangs up on every caller.
		down := must(net.Listen("tcp", "127.0.0.1:0"))
		defer down.Close()
		go func() {
			for caller, err := down.Accept(); err == nil; caller, err = down.Accept() {
				caller.Close()
			}
		}()
		aim(t, down.Addr().String())
		path := filepath.Join(fixture.Dir(t), "kept.ortrace")
		said := run(t, path, builds[0], "--otlp").Stderr
		alarms := fixture.ReadReport(t, path).Alarms()
		if !strings.Contains(said, "cannot reach") || strings.Count(said, "\n") != 1 || len(alarms) != 1 {
			t.Errorf("ortrace said %q", said)
		}
		if result := fixture.Exec(t, ortrace, "export", "--format", "otlp", path); result.Status != 125 {
			t.Errorf("export gave %+v", result)
		}
	})
}
