package web

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ortrace/ortrace/ui/profile"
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
	case "", "flamegraph", "top", "peek", "download":
		var views map[string]http.Handler
		if views, err = s.views(r.PathValue("time")+"/"+r.PathValue("lanes"), filter); err == nil {
			views["/"+view].ServeHTTP(w, r)
		}
	default:
		http.NotFound(w, r)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (s *server) views(selection string, filter profile.Filter) (map[string]http.Handler, error) {
	if i := slices.IndexFunc(s.recent, func(m *mounted) bool { return m.selection == selection }); i >= 0 {
		return s.recent[i].views, nil
	}
	views, err := mount(profile.Build(s.tl, s.findings, filter))
	if err == nil {
		s.recent = append(s.recent[max(0, len(s.recent)-keptProfiles+1):], &mounted{selection, views})
	}
	return views, err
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
