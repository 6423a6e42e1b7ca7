package web_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	pprof "github.com/google/pprof/profile"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/web"
)

var hostile = sample.Names{Thread: sample.Hostile, Function: sample.Hostile, File: sample.Hostile}

func serve(tb testing.TB, tl *timeline.Timeline, findings []trace.Finding, options web.Options) string {
	server := httptest.NewServer(web.NewHandler(tl, findings, options))
	tb.Cleanup(server.Close)
	return server.URL
}

func serveCrash(tb testing.TB, names sample.Names, options web.Options) string {
	tl, findings := sample.Crash(tb, names)
	return serve(tb, tl, findings, options)
}

// expect makes a request, with headers as pairs, and returns the body, which has to contain want.
func expect(t *testing.T, method, url string, status int, want string, headers ...string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	must(t, err)
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode != status || !bytes.Contains(body, []byte(want)) {
		t.Errorf("%s %s %q: got %d, want %d with %q\n%.300s", method, url, request.Host, response.StatusCode, status, want, body)
	}
	return string(body)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func TestRefusesForeignHosts(t *testing.T) {
	local, shared := serveCrash(t, sample.Plain(), web.Options{}), serveCrash(t, sample.Plain(), web.Options{Hosts: []string{"ci.test"}})
	for host, status := range map[string][2]int{
		"localhost:9": {200, 200}, "LOCALHOST": {200, 200}, "127.0.0.1:9": {200, 200}, "[::1]:9": {200, 200}, "[::1]": {200, 200},
		"ci.test:9": {403, 200}, "192.0.2.1:9": {403, 200},
		"evil.test": {403, 403}, "localhost.evil.test:9": {403, 403}, "127.0.0.1.evil.test": {403, 403},
	} {
		for _, path := range []string{"/", "/data", "/pprof/top"} {
			expect(t, "GET", local+path, status[0], "", "Host", host)
			expect(t, "GET", shared+path, status[1], "", "Host", host)
		}
	}
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	url := serveCrash(t, sample.Plain(), web.Options{Token: "hush"})
	for _, path := range []string{"/", "/data", "/pprof/top", "/pprof/download", "/pprof/time/all/lanes/0-1/top"} {
		expect(t, "GET", url+path, 403, "needs its token")
		expect(t, "GET", url+path, 403, "needs its token", "Authorization", "Bearer hus")
		expect(t, "GET", url+path, 200, "", "Authorization", "Bearer hush")
		if page := expect(t, "GET", url+path+"?token=hush", 200, ""); strings.Contains(page, "hush") {
			t.Errorf("%s repeats the token", path)
		}
	}
}

func TestWritesNothing(t *testing.T) {
	home := t.TempDir()
	for _, variable := range []string{"HOME", "XDG_CONFIG_HOME", "AppData", "PPROF_TMPDIR"} {
		t.Setenv(variable, home)
	}
	url := serveCrash(t, sample.Plain(), web.Options{})
	expect(t, "GET", url+"/pprof/", 200, "cache_release")
	for _, site := range []string{"cross-site", "same-origin"} {
		expect(t, "POST", url+"/pprof/saveconfig?config=mine", 403, "saves nothing", "Sec-Fetch-Site", site)
		expect(t, "DELETE", url+"/pprof/deleteconfig?config=mine", 403, "saves nothing", "Sec-Fetch-Site", site)
	}
	expect(t, "GET", url+"/pprof/saveconfig?config=mine", 404, "")
	expect(t, "GET", url+"/data", 403, "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "script")
	expect(t, "GET", url+"/", 200, "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
	if files, err := os.ReadDir(home); err != nil || len(files) > 0 {
		t.Errorf("the home directory has %v (%v)", files, err)
	}
}

func TestBadQueries(t *testing.T) {
	url := serveCrash(t, sample.Plain(), web.Options{}) + "/pprof/"
	for _, path := range []string{
		"flamegraph?tf=99999999999999999999", "top?f=(", "top?n=x", "top?si=none", "peek?f=%zz",
		"time/5/lanes/all/top", "time/9-3/lanes/all/top", "time/-1-3/lanes/all/top", "time/0-99999999999999999999/lanes/all/top",
		"time/all/lanes/0-9/top", "time/all/lanes/2-3/top", "time/all/lanes/x/top",
	} {
		expect(t, "GET", url+path, 400, "")
		expect(t, "GET", url+"top", 200, "cache_release")
	}
}

func TestSelectionCutsTheProfile(t *testing.T) {
	url := serveCrash(t, sample.Plain(), web.Options{}) + "/pprof/"
	for selection, want := range map[string]time.Duration{
		"time/1000000-3000000/lanes/all/": 4 * time.Millisecond,
		"time/1000000-3000000/lanes/1-2/": 2 * time.Millisecond,
		"time/all/lanes/0-1/":             sample.Late + time.Millisecond,
	} {
		p, err := pprof.ParseData([]byte(expect(t, "GET", url+selection+"download", 200, "")))
		must(t, err)
		var total time.Duration
		for _, s := range p.Sample {
			total += time.Duration(s.Value[0])
		}
		if total != want {
			t.Errorf("%s has %v of wall time, want %v", selection, total, want)
		}
	}
}

func TestPprofOpensOnWhatSuitsTheTrace(t *testing.T) {
	crash := serveCrash(t, sample.Names{Thread: "io.worker", Function: "cache_release"}, web.Options{}) + "/pprof/"
	expect(t, "GET", crash+"top", 200, "unloaded [code-unloaded] (suspected)")
	expect(t, "GET", crash+"flamegraph?si=wall", 200, "io\u2024worker")
	expect(t, "GET", crash+"time/1000-2000/lanes/all/top?si=teardown", 200, "no samples of the type teardown")
	expect(t, "GET", crash+"time/1000-2000/lanes/1-2/flamegraph", 200, "no samples of the type wall")
	expect(t, "GET", serve(t, sample.Stop(t), nil, web.Options{})+"/pprof/top", 200, "main took SIGSEGV")
	expect(t, "GET", serve(t, sample.Churn(t, 2), nil, web.Options{})+"/pprof/top", 200, "Type: teardown")
}

func TestSourceIsNoOtherFileOfTheSameName(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "src"), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "src", "main.c"), []byte(strings.Repeat("in main\n", 9)), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "cache.c"), []byte(strings.Repeat("in the cache\n", 9)), 0o644))
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	for file, shown := range map[string]bool{"/build/cache.c": true, "/vendor/lru/cache.c": false, "/usr/include/cache.c": false} {
		url := serveCrash(t, sample.Names{Function: "cache_release", File: file}, web.Options{Sources: root})
		if page := expect(t, "GET", url+"/pprof/source", 200, "in main"); strings.Contains(page, "in the cache") != shown {
			t.Errorf("for %s the page shows cache.c: %v", file, !shown)
		}
	}
}

func TestWithoutGraphvizOrHome(t *testing.T) {
	for _, variable := range []string{"PATH", "HOME", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, "")
	}
	url := serveCrash(t, sample.Plain(), web.Options{}) + "/pprof/"
	expect(t, "GET", url+"graph", 501, "apt install graphviz")
	for _, view := range []string{"flamegraph", "top", "peek?f=cache"} {
		expect(t, "GET", url+view, 200, "cache_release")
	}
}

func TestNamesStayTextInPprof(t *testing.T) {
	fixture.Need(t, "dot")
	url := serveCrash(t, hostile, web.Options{}) + "/pprof/"
	for _, view := range []string{"flamegraph", "top", "peek", "graph"} {
		page := expect(t, "GET", url+view, 200, "onerror")
		if strings.Contains(page, "<img src=x") || strings.Contains(page, "\x1b") || !utf8.ValidString(page) {
			t.Errorf("the %s view has a name unescaped", view)
		}
	}
}

func TestReadsOnlyUnderTheSourceDirectory(t *testing.T) {
	outside := t.TempDir()
	inside, secret := filepath.Join(outside, "project"), filepath.Join(outside, "secret.c")
	must(t, os.MkdirAll(filepath.Join(inside, "src", "folder.c"), 0o755))
	must(t, os.WriteFile(secret, []byte(strings.Repeat("top secret\n", 9)), 0o644))
	must(t, os.WriteFile(filepath.Join(inside, "src", "main.c"), []byte(strings.Repeat("in main\n", 9)), 0o644))
	must(t, os.WriteFile(filepath.Join(inside, "src", "cache.c"), []byte(strings.Repeat("in <cache>\n", 9)), 0o644))
	must(t, os.Symlink(secret, filepath.Join(inside, "absolute.c")))
	must(t, os.Symlink("..", filepath.Join(inside, "up")))
	must(t, os.Mkdir(filepath.Join(outside, "tmp"), 0o755))
	// These are where pprof itself would look for a relative name.
	t.Chdir(outside)
	t.Setenv("TMPDIR", filepath.Join(outside, "tmp"))
	root, err := os.OpenRoot(inside)
	must(t, err)
	defer root.Close()

	url := serveCrash(t, sample.Plain(), web.Options{Sources: root}) + "/pprof/"
	if page := expect(t, "GET", url+"source?f=cache_release", 200, "in &lt;cache&gt;"); strings.Contains(page, outside) {
		t.Error("the page names the private copy")
	}
	for _, file := range []string{secret, "secret.c", "../secret.c", "src/../../secret.c", inside + "/../secret.c",
		"absolute.c", "up/secret.c", "/proc/self/cwd/secret.c", "src/folder.c", ""} {
		names := sample.Names{Thread: "io", Function: "cache_release", File: file}
		url := serveCrash(t, names, web.Options{Sources: root}) + "/pprof/"
		pages := expect(t, "GET", url+"source", 200, "in main") + expect(t, "GET", url+"disasm?f=.", 501, "no machine code") +
			expect(t, "GET", url+"source?source_path=..&trim_path=/", 200, "in main") +
			expect(t, "GET", serveCrash(t, names, web.Options{})+"/pprof/source", 501, "--source-dir")
		if strings.Contains(pages, "top secret") {
			t.Errorf("a trace that names %q reads outside the source directory", file)
		}
	}
	if left, _ := filepath.Glob(filepath.Join(outside, "tmp", "*")); len(left) > 0 {
		t.Errorf("copies are left: %v", left)
	}
}
