//go:build linux && amd64

package page

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/ortrace/ortrace/internal/fixture"
)

// traceSlow runs the program in the mode args[0]. The function returned exports the trace to a file.
func traceSlow(t *testing.T, program string, args ...string) (path string, exported func(format string) string) {
	path = fixture.Trace(t, slices.Concat([]string{"--quiet"}, args[1:], []string{program, args[0]})...).Path
	return path, func(format string) string {
		out := filepath.Join(fixture.Dir(t), "trace."+format)
		fixture.Run(t, fixture.Ortrace(t), "export", "--format", format, "-o", out, path)
		return out
	}
}

func buildSlow(t *testing.T) string {
	return fixture.Build(t, fixture.Path("internal", "slow", "testdata", "stops.cc"))
}

const destructor = "Database::~Database"

// account is what one view says of a trace.
type account struct {
	process              string
	threads              []string
	destructor, critical time.Duration
}

func (a *account) addThread(name string) {
	if a.threads = append(a.threads, name); len(a.threads) > 1 {
		slices.Sort(a.threads)
		a.threads = slices.Compact(a.threads)
	}
}

func TestEveryViewHasTheSameTimesAndNames(t *testing.T) {
	browser, program := openBrowser(t), buildSlow(t)
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		for _, mode := range []string{"join", "crash"} {
			path, exported := traceSlow(t, program, mode, "--backend", backend)
			want := inReport(t, path)
			if want.process != "stops" || want.destructor < 100*time.Millisecond || len(want.threads) != 2 {
				t.Fatalf("%s: the report has %+v", mode, want)
			}
			for view, got := range map[string]account{
				"profile":  inProfile(t, exported("pprof")),
				"perfetto": inPerfetto(t, exported("perfetto")),
				"page":     onPage(tab{t, browser.ctx}, exported("html")),
			} {
				// The page spells times to three figures.
				same := func(a, b time.Duration) bool { return a == b || view == "page" && (a-b).Abs() < b/100 }
				sameNames := got.process == want.process && slices.Equal(got.threads, want.threads)
				if !sameNames || !same(got.destructor, want.destructor) || !same(got.critical, want.critical) {
					t.Errorf("%s: the %s has %+v, and the report %+v", mode, view, got, want)
				}
			}
		}
	})
}

func inReport(t *testing.T, path string) (a account) {
	var report struct {
		Processes []struct {
			Name     string
			Shutdown time.Duration `json:"shutdown_ns"`
			Critical []any         `json:"critical_path"`
			Teardown []struct {
				Calls []struct {
					Text     string
					Duration time.Duration `json:"duration_ns"`
				}
			}
		}
	}
	text := fixture.Run(t, fixture.Ortrace(t), "report", "--format", "json", path)
	must(t, json.Unmarshal([]byte(text), &report))
	p := report.Processes[0]
	if a.process = p.Name; len(p.Critical) > 0 {
		a.critical = p.Shutdown
	}
	for _, episode := range p.Teardown {
		for _, call := range episode.Calls {
			if strings.Contains(call.Text, destructor+" for database") {
				a.destructor += call.Duration
			}
		}
	}
	for _, name := range []string{"flusher", "main"} {
		if strings.Contains(text, name) {
			a.addThread(name)
		}
	}
	return a
}

func inProfile(t *testing.T, path string) (a account) {
	data, err := os.ReadFile(path)
	must(t, err)
	p, err := profile.ParseData(data)
	must(t, err)
	critical, err := p.SampleIndexByName("critical")
	must(t, err)
	for _, s := range p.Sample {
		if s.HasLabel("kind", "finding") {
			continue
		}
		a.process, _, _ = strings.Cut(s.Location[len(s.Location)-1].Line[0].Function.Name, " (pid ")
		a.addThread(s.Label["thread"][0])
		a.critical += time.Duration(s.Value[critical])
		isDestructor := func(l *profile.Location) bool { return l.Line[len(l.Line)-1].Function.Name == destructor }
		if slices.ContainsFunc(s.Location, isDestructor) {
			a.destructor += time.Duration(s.Value[0])
		}
	}
	return a
}

func inPerfetto(t *testing.T, path string) (a account) {
	data, err := os.ReadFile(path)
	must(t, err)
	var file struct {
		TraceEvents []struct {
			Name, Cat string
			Dur       float64
			Args      struct{ Name string }
		}
	}
	must(t, json.Unmarshal(data, &file))
	for _, e := range file.TraceEvents {
		switch length := time.Duration(math.Round(e.Dur * 1000)); {
		case e.Name == "process_name":
			a.process = e.Args.Name
		case e.Cat == "thread":
			a.addThread(e.Name)
		case e.Cat == "critical-path":
			a.critical += length
		case e.Name == destructor+" on database":
			a.destructor += length
		}
	}
	return a
}

func onPage(t tab, path string) (a account) {
	t.open("file://" + path + "#time=0_600000000000&table=1")
	t.shows("#caption", "rows")
	const everyRow = `(async () => {
		const rows = [], later = document.getElementById("later");
		for (;;) {
			rows.push(...[...document.getElementById("rows").rows].map((row) => [...row.cells].map((c) => c.textContent)));
			if (later.disabled) return rows;
			later.click();
			await new Promise(requestAnimationFrame);
		}
	})()`
	for _, row := range evaluate[[][6]string](t, everyRow) {
		length, _ := time.ParseDuration(strings.ReplaceAll(row[1], " ", "")) // An event has none.
		lane, kind, name := row[3], row[4], row[5]
		switch a.process = row[2]; {
		case kind == "on-cpu":
			name, _, _ = strings.Cut(lane, " #")
			a.addThread(name)
		case kind == "critical-path":
			a.critical += length
		case name == destructor+" on database":
			a.destructor += length
		}
	}
	return a
}
