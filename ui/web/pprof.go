package web

import (
	"cmp"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/ui/profile"
	"github.com/ortrace/ortrace/ui/text"
)

// keptProfiles is the number of selections whose profiles stay ready.
const keptProfiles = 4

const needGraphviz = `The graph view needs Graphviz, whose program "dot" is not on the PATH. Install it with one of:

    sudo apt install graphviz
    sudo dnf install graphviz
    brew install graphviz
    winget install graphviz

The flame graph, top, peek and source views work without it.`

type mounted struct {
	selection string
	profile   *pprof.Profile
	views     map[string]http.Handler
}

// servePprof serves a view of the whole trace or of a selection. The selection is
// in the path because pprof's links are relative, and so keep it.
func (s *server) servePprof(w http.ResponseWriter, r *http.Request) {
	filter, err := s.filter(r.PathValue("time"), r.PathValue("lanes"))
	if err == nil {
		_, err = url.ParseQuery(r.URL.RawQuery)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// pprof panics at some queries, such as a number too large for a tag filter. It has written nothing by then.
	defer func() {
		if cause := recover(); cause != nil {
			http.Error(w, fmt.Sprint("pprof cannot use this query: ", cause), http.StatusBadRequest)
		}
	}()

	switch view := r.PathValue("view"); view {
	case "source":
		err = s.serveSource(w, r, filter)
	case "disasm":
		http.Error(w, "A trace holds no machine code, and ortrace opens no binary that a trace names. Use the source view.", http.StatusNotImplemented)
	case "graph":
		if _, err := exec.LookPath("dot"); err != nil {
			http.Error(w, needGraphviz, http.StatusNotImplemented)
			return
		}
		fallthrough
	case "", "flamegraph", "top", "peek":
		err = s.serveView(w, r, filter)
	case "download":
		w.Header().Set("Content-Disposition", "attachment;filename=profile.pb.gz")
		err = profile.Build(s.tl, s.findings, filter).Write(w)
	default:
		http.NotFound(w, r)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (s *server) serveView(w http.ResponseWriter, r *http.Request, filter profile.Filter) error {
	m, err := s.mounted(r.PathValue("time")+"/"+r.PathValue("lanes"), filter)
	if err != nil {
		return err
	}
	// pprof would divide by a total of zero. A type that does not exist is for it to refuse.
	shown := cmp.Or(r.URL.Query().Get("si"), m.profile.DefaultSampleType)
	exists := slices.ContainsFunc(m.profile.SampleType, func(t *pprof.ValueType) bool { return t.Type == shown })
	if exists && !profile.Has(m.profile, shown) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		fmt.Fprintf(w, `<!doctype html><title>ortrace</title><p>This selection has no samples of the type %s.<p>%s`,
			shown, wayBack(filter))
		return nil
	}
	m.views["/"+r.PathValue("view")].ServeHTTP(renamer{w, strings.NewReplacer(withWayBack(filter)...)}, r)
	return nil
}

// wayBack is a link to the timeline that names the selection.
func wayBack(filter profile.Filter) string {
	address, name := "/", "the whole trace"
	if filter.End > 0 {
		address = fmt.Sprintf("/#time=%[1]d_%[2]d&range=%[1]d_%[2]d", filter.Start, filter.End)
		name = describe.Time(filter.Start) + " to " + describe.Time(filter.End)
	}
	if n := len(filter.Threads); n == 1 && len(filter.Groups) == 0 {
		name = describe.Thread(filter.Threads[0]) + ", " + name
	} else if n+len(filter.Groups) > 0 {
		name = describe.Count(n+len(filter.Groups), "lane") + ", " + name
	}
	return fmt.Sprintf(`<a id="timeline" href="%s">Timeline: %s</a>`,
		html.EscapeString(address), html.EscapeString(text.Safe(name)))
}

// withWayBack returns the replacement that adds the link to the header of pprof's pages.
func withWayBack(filter profile.Filter) []string {
	const next = `<div class="description">`
	return []string{next, `<div style="margin: 0 1em; white-space: nowrap">` + wayBack(filter) + `</div>` + next}
}

func (s *server) mounted(selection string, filter profile.Filter) (*mounted, error) {
	if i := slices.IndexFunc(s.recent, func(m *mounted) bool { return m.selection == selection }); i >= 0 {
		return s.recent[i], nil
	}
	p := s.profile(filter)
	views, err := mount(p)
	if err != nil {
		return nil, err
	}
	m := &mounted{selection, p, views}
	s.recent = append(s.recent[max(0, len(s.recent)-keptProfiles+1):], m)
	return m, nil
}

// profile returns a selection's profile as pprof's pages need it.
func (s *server) profile(filter profile.Filter) *pprof.Profile {
	p := profile.Build(s.tl, s.findings, filter)
	if filter.End == 0 && len(filter.Threads)+len(filter.Groups) == 0 {
		p.DefaultSampleType = profile.Telling(p)
	}
	// The flame graph takes what comes before a dot or "::" for a package, and drops it to save room. In
	// the names of processes, threads and steps, which are the two outermost frames, look-alikes stand in.
	lookAlikes := strings.NewReplacer(".", "\u2024", "::", "\u2237")
	for _, sample := range p.Sample {
		for _, l := range sample.Location[max(len(sample.Location)-2, 0):] {
			l.Line[0].Function.Name = lookAlikes.Replace(l.Line[0].Function.Name)
		}
	}
	return p
}

// filter reads a selection: nanoseconds as FROM-TO, and lanes as FIRST-END. Either may be "all".
func (s *server) filter(times, lanes string) (profile.Filter, error) {
	var filter profile.Filter
	if times != "" && times != "all" {
		from, to, ok := parseRange(times)
		if !ok {
			return filter, fmt.Errorf("bad time %q: want nanoseconds as FROM-TO, or all", times)
		}
		filter.Start, filter.End = time.Duration(from), time.Duration(to)
	}
	if lanes == "" || lanes == "all" {
		return filter, nil
	}
	first, end, ok := parseRange(lanes)
	if !ok || end > int64(len(s.chart().Lanes)) {
		return filter, fmt.Errorf("bad lanes %q: want FIRST-END within 0-%d, or all", lanes, len(s.chart().Lanes))
	}
	for _, lane := range s.chart().Lanes[first:end] {
		if lane.Thread != nil {
			filter.Threads = append(filter.Threads, lane.Thread)
		} else if lane.Group != nil {
			filter.Groups = append(filter.Groups, lane.Group)
		}
	}
	if len(filter.Threads)+len(filter.Groups) == 0 {
		return filter, fmt.Errorf("bad lanes %q: none of them is a thread", lanes)
	}
	return filter, nil
}

func parseRange(s string) (low, high int64, ok bool) {
	first, second, _ := strings.Cut(s, "-")
	low, lowErr := strconv.ParseInt(first, 10, 64)
	high, highErr := strconv.ParseInt(second, 10, 64)
	return low, high, lowErr == nil && highErr == nil && low < high
}
