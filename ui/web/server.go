package web

import (
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/chart"
)

// Options configure a server.
type Options struct {
	// Sources is the only place from which files are read, for pprof's source view. It may be nil.
	Sources *os.Root
	// Hosts are the names, beside loopback's, by which the server may be asked for. With any, so may every IP address.
	Hosts []string
	// Token is what a request has to show. If it is empty, none has to.
	Token string
}

type server struct {
	Options
	tl       *timeline.Timeline
	findings []trace.Finding
	chart    func() *chart.Chart

	// mu lets pprof answer one request at a time, which bounds its memory.
	mu sync.Mutex
	// recent has the profiles that were last asked for, the latest last.
	recent []*mounted
}

// NewHandler serves the timeline at / and pprof's web UI under /pprof/. Nothing that it serves changes anything.
func NewHandler(tl *timeline.Timeline, findings []trace.Finding, options Options) http.Handler {
	s := &server{Options: options, tl: tl, findings: findings, chart: sync.OnceValue(func() *chart.Chart { return chart.Build(tl, findings) })}
	go s.chart() // A large trace is laid out while the browser starts.
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		writeHead(w, "'self'")
		writeScript(w)
	})
	mux.HandleFunc("/data", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		_ = encode(w, s.chart()) // It fails only if the browser has gone.
	})
	mux.HandleFunc("/favicon.ico", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	mux.HandleFunc("/pprof/{view...}", s.servePprof)
	mux.HandleFunc("/pprof/time/{time}/lanes/{lanes}/{view...}", s.servePprof)
	return s.guard(mux)
}

// guard keeps other users, and other sites that are open in the user's browser, away from the trace.
func (s *server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-Frame-Options", "DENY")
		site := r.Header.Get("Sec-Fetch-Site")
		switch {
		case !s.answersTo(r.Host):
			http.Error(w, "ortrace does not answer to this host name. Use the address that it printed.", http.StatusForbidden)
		case s.Token != "" && !s.admits(w, r):
			http.Error(w, "This trace needs its token. Use the whole address that ortrace printed.", http.StatusForbidden)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			http.Error(w, "ortrace only shows this trace. It saves nothing, not even pprof's settings: keep the link instead.", http.StatusForbidden)
		case (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document":
			http.Error(w, "Another site may link to this trace, but not load it.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// answersTo refuses a name that another site could have pointed at this machine.
func (s *server) answersTo(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	if ip := net.ParseIP(host); ip != nil {
		return ip.IsLoopback() || len(s.Hosts) > 0
	}
	named := func(name string) bool { return name != "" && strings.EqualFold(name, host) }
	return named("localhost") || slices.ContainsFunc(s.Hosts, named)
}
