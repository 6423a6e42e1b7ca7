package otlp

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/report"
	traceservice "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"
)

// setenv leaves only the given variables of OpenTelemetry's.
func setenv(t *testing.T, variables ...string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, entry := range variables {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func aimed(t *testing.T, variables ...string) (*Exporter, error) {
	setenv(t, variables...)
	e, err := New("v1")
	if err != nil {
		return nil, err
	}
	return e, e.Aim()
}

// server is a master that is stopped with one worker, after another has come and gone. Its name is hostile.
func server() (*timeline.Timeline, *report.Report) {
	at := func(ms, pid int) trace.At {
		return trace.At{Time: time.Duration(ms) * time.Millisecond, PID: pid, TID: pid}
	}
	exited := trace.Outcome{Kind: trace.OutcomeExit}
	tl := timeline.Fold(
		&trace.Begin{Host: "web-7", UnixNano: 1e18},
		&trace.ProcessStart{At: at(0, 1)}, &trace.Exec{At: at(0, 1), Path: "/bin/srv\xff\x1b"},
		&trace.ProcessStart{At: at(1, 2), Parent: 1, Forked: true}, &trace.ProcessExit{At: at(2, 2), Outcome: exited},
		&trace.ProcessStart{At: at(3, 3), Parent: 1, Forked: true},
		&trace.Signal{At: at(100, 1), Number: 15},
		&trace.Exit{At: at(110, 3)}, &trace.ProcessExit{At: at(120, 3), Outcome: exited},
		&trace.Exit{At: at(130, 1)}, &trace.ProcessExit{At: at(150, 1), Outcome: exited},
	)
	return tl, report.New(tl, nil)
}

func TestAWorkerStopsWithinItsMaster(t *testing.T) {
	e, _ := aimed(t, "OTEL_RESOURCE_ATTRIBUTES=zone=eu%2C1, service.name=loser", "OTEL_SERVICE_NAME=shop")
	tl, r := server()
	traces, logs := e.messages(tl, r, asProtobuf.spell)
	if _, err := proto.Marshal(traces); err != nil || logs != nil {
		t.Fatalf("%v, and the logs are %v", err, logs)
	}
	var got []string
	for _, a := range traces.ResourceSpans[0].Resource.Attributes {
		got = append(got, a.Key+"="+a.Value.GetStringValue())
	}
	spans, names := traces.ResourceSpans[0].ScopeSpans[0].Spans, map[string]string{}
	for _, s := range spans {
		path := names[string(s.ParentSpanId)] + "/" + s.Name
		names[string(s.SpanId)] = path
		if strings.HasPrefix(s.Name, "shutdown ") || s.Name == "exit" {
			got = append(got, path+" "+time.Duration(s.EndTimeUnixNano-s.StartTimeUnixNano).String())
		}
		if !slices.Equal(s.TraceId, spans[0].TraceId) {
			t.Errorf("%s is in a trace of its own", path)
		}
	}
	const process = `/shutdown srv\xff\x1b`
	want := []string{
		"host.name=web-7", "os.type=linux", "service.name=shop", "zone=eu,1",
		process + " 50ms", process + "/exit 20ms", process + process + " 10ms", process + process + "/exit 10ms",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestEndpoints(t *testing.T) {
	for want, variables := range map[string][]string{
		"http://localhost:4318/v1/traces http://localhost:4318/v1/logs": nil,
		"https://a.test/p/v1/traces https://a.test/p/v1/logs": {
			"OTEL_EXPORTER_OTLP_ENDPOINT=https://u:pw@a.test/p/",
		},
		"http://a.test/v1/traces http://b.test/in": {
			"OTEL_EXPORTER_OTLP_ENDPOINT=http://a.test", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=http://b.test/in",
		},
	} {
		if e, err := aimed(t, variables...); err != nil || e.traces.String()+" "+e.logs.String() != want {
			t.Errorf("%q gave %v, %v", variables, e, err)
		}
	}
}

func TestABadVariableIsNamedWithoutItsValue(t *testing.T) {
	for _, entry := range []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=secret:4318", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_TIMEOUT=5s",
		"OTEL_EXPORTER_OTLP_LOGS_HEADERS=secret", "OTEL_EXPORTER_OTLP_COMPRESSION=zip", "OTEL_RESOURCE_ATTRIBUTES=a=%secret",
		"OTEL_EXPORTER_OTLP_CERTIFICATE=otlp.go", "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE=missing.pem",
	} {
		name, _, _ := strings.Cut(entry, "=")
		_, err := aimed(t, entry)
		if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v", entry, err)
		}
	}
}

func TestAnswers(t *testing.T) {
	partly, _ := proto.Marshal(&traceservice.ExportTraceServiceResponse{
		PartialSuccess: &traceservice.ExportTracePartialSuccess{RejectedSpans: 1, ErrorMessage: "too old"},
	})
	var followed atomic.Bool
	over := make(chan struct{})
	collector := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Api-Key") != "a b":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/partly":
			_, _ = w.Write(partly)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		case r.URL.Path == "/elsewhere":
			followed.Store(true)
		case r.URL.Path == "/silent":
			<-over
		}
	}))
	defer collector.Close()
	defer close(over)
	authority := filepath.Join(t.TempDir(), "authority.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: collector.Certificate().Raw})
	if err := os.WriteFile(authority, certificate, 0o600); err != nil {
		t.Fatal(err)
	}
	complaints := map[string]string{"/fine": "", "/partly": "too old", "/moved": "307", "/silent": "cannot reach"}
	for path, want := range complaints {
		e, err := aimed(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL,
			"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+collector.URL+path,
			"OTEL_EXPORTER_OTLP_HEADERS=api-key=a%20b", "OTEL_EXPORTER_OTLP_CERTIFICATE="+authority,
			"OTEL_EXPORTER_OTLP_TIMEOUT="+map[bool]string{true: "50", false: "60000"}[path == "/silent"])
		if err != nil {
			t.Fatal(err)
		}
		if err := e.Send(server()); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", path, err, want)
		}
	}
	if followed.Load() {
		t.Error("the key went where the collector pointed")
	}
}
