package otlp

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/ui/report"
	logservice "go.opentelemetry.io/proto/slim/otlp/collector/logs/v1"
	traceservice "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// maxAnswer bounds what is read of a collector's answer.
const maxAnswer = 64 << 10

// encoding is one of the two that the protocol has.
type encoding struct {
	contentType string
	spell       func(id []byte) []byte
	marshal     func(proto.Message) ([]byte, error)
	unmarshal   func([]byte, proto.Message) error
}

var (
	asProtobuf = encoding{"application/x-protobuf", bytes.Clone, proto.Marshal, proto.Unmarshal}
	asJSON     = encoding{"application/json", spellInHex, marshalJSON, unmarshalJSON}
)

// spellInHex returns the bytes whose base64 is an id in hexadecimal.
// OTLP wants the latter, and protojson writes the former.
func spellInHex(id []byte) []byte {
	spelt, _ := base64.StdEncoding.DecodeString(hex.EncodeToString(id)) // An id is a multiple of four digits.
	return spelt
}

func marshalJSON(m proto.Message) ([]byte, error) {
	return protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(m)
}

func unmarshalJSON(data []byte, m proto.Message) error {
	return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, m)
}

func (e *endpoint) encoding() encoding {
	if e.json {
		return asJSON
	}
	return asProtobuf
}

// Write writes a trace in OpenTelemetry's file format: one line of JSON for its spans, and one for its log records.
func (e *Exporter) Write(w io.Writer, tl *timeline.Timeline, r *report.Report) error {
	traces, logs := e.messages(tl, r, asJSON.spell)
	for _, message := range []proto.Message{traces, logs} {
		if !message.ProtoReflect().IsValid() {
			continue
		}
		line, err := asJSON.marshal(message)
		if err == nil {
			_, err = w.Write(append(line, '\n'))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Send gives a trace to the collector, after [Exporter.Aim]. It tries once.
func (e *Exporter) Send(tl *timeline.Timeline, r *report.Report) error {
	traces, logs := e.messages(tl, r, e.traces.encoding().spell)
	if e.logs.json != e.traces.json {
		_, logs = e.messages(tl, r, e.logs.encoding().spell)
	}
	var logsErr, tracesErr error
	if logs != nil {
		var answer logservice.ExportLogsServiceResponse
		logsErr = e.logs.post(logs, &answer)
		if partly := answer.GetPartialSuccess(); partly.GetRejectedLogRecords() > 0 {
			logsErr = fmt.Errorf("%s rejected findings: %s", e.logs, partly.GetErrorMessage())
		}
	}
	// Some back ends take spans alone. One that is out of reach is not waited for twice.
	if traces != nil && (!errors.Is(logsErr, errUnreachable) || e.logs.url.Host != e.traces.url.Host) {
		var answer traceservice.ExportTraceServiceResponse
		tracesErr = e.traces.post(traces, &answer)
		if partly := answer.GetPartialSuccess(); partly.GetRejectedSpans() > 0 {
			tracesErr = fmt.Errorf("%s rejected spans: %s", e.traces, partly.GetErrorMessage())
		}
	}
	return errors.Join(logsErr, tracesErr)
}

var errUnreachable = errors.New("cannot reach")

// String leaves out the parts of the URL that may be secrets.
func (e *endpoint) String() string {
	return (&url.URL{Scheme: e.url.Scheme, Host: e.url.Host, Path: e.url.Path}).String()
}

func (e *endpoint) post(message, answer proto.Message) error {
	request, err := e.request(message)
	if err != nil {
		return err
	}
	response, err := e.client.Do(request)
	if err != nil {
		return fmt.Errorf("%w %s: %w", errUnreachable, e, errors.Unwrap(err))
	}
	defer response.Body.Close()
	// The status says that the data was taken. An answer that cannot be read adds nothing to that.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s answered %s", e, response.Status)
	}
	_ = e.encoding().unmarshal(body, answer)
	return nil
}

func (e *endpoint) request(message proto.Message) (*http.Request, error) {
	body, err := e.encoding().marshal(message)
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {e.encoding().contentType}, "User-Agent": {"ortrace"}}
	if e.gzip {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(body) // A buffer takes everything.
		_ = w.Close()
		body = packed.Bytes()
		header.Set("Content-Encoding", "gzip")
	}
	for key, value := range e.headers {
		header.Set(key, value)
	}
	request, err := http.NewRequest(http.MethodPost, e.url.String(), bytes.NewReader(body))
	if err == nil {
		request.Header = header
	}
	return request, err
}
