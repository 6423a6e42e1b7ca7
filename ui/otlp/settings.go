package otlp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
)

// The defaults of OpenTelemetry's specification.
const (
	defaultEndpoint = "http://localhost:4318"
	defaultTimeout  = 10 * time.Second
)

// Exporter writes or sends traces as OpenTelemetry's environment variables say.
type Exporter struct {
	version      string
	resource     map[string]string
	traces, logs *endpoint
}

// endpoint is where one of the two signals goes.
type endpoint struct {
	url        *url.URL
	headers    map[string]string
	json, gzip bool
	client     *http.Client
}

// New reads the variables that describe the resource. Version is the release of ortrace.
func New(version string) (*Exporter, error) {
	resource, err := pairs("OTEL_RESOURCE_ATTRIBUTES")
	if err != nil {
		return nil, err
	}
	if service := os.Getenv("OTEL_SERVICE_NAME"); service != "" {
		resource["service.name"] = service
	}
	return &Exporter{version: version, resource: resource}, nil
}

// Aim reads the variables that [Exporter.Send] needs. It makes no connection.
func (e *Exporter) Aim() (err error) {
	if e.traces, err = newEndpoint("traces"); err == nil {
		e.logs, err = newEndpoint("logs")
	}
	return err
}

// variable returns the name of the variable that decides a setting: the signal's own if that is set, or the common one.
func variable(signal, setting string) string {
	if own := "OTEL_EXPORTER_OTLP_" + strings.ToUpper(signal) + "_" + setting; os.Getenv(own) != "" {
		return own
	}
	return "OTEL_EXPORTER_OTLP_" + setting
}

func newEndpoint(signal string) (_ *endpoint, err error) {
	e := new(endpoint)
	name := variable(signal, "ENDPOINT")
	e.url, err = url.Parse(cmp.Or(os.Getenv(name), defaultEndpoint))
	if err != nil || e.url.Host == "" || e.url.Scheme != "http" && e.url.Scheme != "https" {
		return nil, fmt.Errorf("%s has to be a URL such as %s", name, defaultEndpoint)
	}
	if name == "OTEL_EXPORTER_OTLP_ENDPOINT" {
		e.url = e.url.JoinPath("v1", signal)
	}

	switch name = variable(signal, "PROTOCOL"); os.Getenv(name) {
	case "", "http/protobuf":
	case "http/json":
		e.json = true
	default:
		return nil, fmt.Errorf("%s has to be http/protobuf or http/json, which a collector takes on port 4318", name)
	}
	switch name = variable(signal, "COMPRESSION"); os.Getenv(name) {
	case "", "none":
	case "gzip":
		e.gzip = true
	default:
		return nil, fmt.Errorf("%s has to be gzip or none", name)
	}
	if e.headers, err = pairs(variable(signal, "HEADERS")); err != nil {
		return nil, err
	}
	e.client, err = newClient(signal)
	return e, err
}

func newClient(signal string) (*http.Client, error) {
	timeout := defaultTimeout
	if name := variable(signal, "TIMEOUT"); os.Getenv(name) != "" {
		milliseconds, err := strconv.ParseUint(os.Getenv(name), 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%s has to be a number of milliseconds", name)
		}
		timeout = time.Duration(milliseconds) * time.Millisecond
	}
	config := new(tls.Config)
	if name := variable(signal, "CERTIFICATE"); os.Getenv(name) != "" {
		config.RootCAs = x509.NewCertPool()
		if authorities, err := os.ReadFile(os.Getenv(name)); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s: %w", name, cmp.Or(err, errors.New("the file holds no certificate")))
		}
	}
	if name := variable(signal, "CLIENT_CERTIFICATE"); os.Getenv(name) != "" {
		own, err := tls.LoadX509KeyPair(os.Getenv(name), os.Getenv(variable(signal, "CLIENT_KEY")))
		if err != nil {
			return nil, fmt.Errorf("%s and its key: %w", name, err)
		}
		config.Certificates = []tls.Certificate{own}
	}
	return &http.Client{
		Timeout:   timeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config},
		// The headers may hold a key, which is for this endpoint alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

// pairs reads a variable of the form key=value,key=value. Its error leaves out the values, which may be secrets.
func pairs(name string) (map[string]string, error) {
	values := map[string]string{}
	for pair := range strings.SplitSeq(os.Getenv(name), ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		key, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		key = strings.TrimSpace(key)
		if !found || key == "" || err != nil {
			return nil, fmt.Errorf("%s has to be a list such as key=value,other=a%%20b", name)
		}
		values[key] = value
	}
	return values, nil
}
