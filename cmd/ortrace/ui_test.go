package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"

	"github.com/ortrace/ortrace/internal/fixture"
)

// traceUnloadCrash traces a thread that exits into an unloaded library, and returns the trace and the case's folder.
func traceUnloadCrash(t *testing.T) (path, sources string) {
	sources, out := fixture.Path("testdata", "cases", "unload_key_destructor"), fixture.Dir(t)
	fixture.Run(t, "sh", filepath.Join(sources, "build.sh"), out)
	return fixture.Trace(t, "--backend", "ptrace", "--quiet", "--", filepath.Join(out, "bad")).Path, sources
}

func TestUIServesOnLoopback(t *testing.T) {
	path, sources := traceUnloadCrash(t)
	cmd := exec.CommandContext(t.Context(), fixture.Ortrace(t), "ui", "--no-open", "--source-dir", sources, path)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	url, _ := bufio.NewReader(stdout).ReadString('\n')
	if !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("printed %q", url)
	}
	url, token, _ := strings.Cut(strings.TrimSpace(url), "?token=")
	jar, _ := cookiejar.New(nil)
	browser := http.Client{Jar: jar}
	// Only the last address has the token, and leaves the cookie for all that follow.
	for _, page := range []string{"", "data", "pprof/top", "?token=", "?token=wrong", "?token=" + token} {
		response, err := browser.Get(url + page)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if admitted := response.StatusCode == http.StatusOK; admitted != (page == "?token="+token) || len(token) < 20 {
			t.Errorf("/%s: %s", page, response.Status)
		}
	}
	for page, want := range map[string]string{"": "<canvas", "data": "code-unloaded", "pprof/top": "cache_release", "pprof/source?f=main": "dlclose("} {
		response, err := browser.Get(url + page)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		if _ = response.Body.Close(); err != nil || !bytes.Contains(body, []byte(want)) {
			t.Errorf("/%s lacks %q: %s, %v", page, want, response.Status, err)
		}
	}
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("after Ctrl-C: %v", err)
	}
}

func TestExportFormats(t *testing.T) {
	path, _ := traceUnloadCrash(t)
	export := func(format string) []byte {
		file := filepath.Join(t.TempDir(), format)
		fixture.Run(t, fixture.Ortrace(t), "export", "--format", format, "-o", file, path)
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	if p, err := pprof.ParseData(export("pprof")); err != nil || !strings.Contains(p.String(), "cache_release") {
		t.Errorf("the profile lacks the destructor: %v", err)
	}
	events := export("perfetto")
	if !json.Valid(events) || !bytes.Contains(events, []byte(`"name":"cache_release"`)) {
		t.Errorf("the trace events lack the destructor:\n%s", events)
	}
	if piped := fixture.Run(t, fixture.Ortrace(t), "export", "--format", "html", "-o", "-", path); !strings.Contains(piped, `<script id="data"`) {
		t.Error("the page has no data")
	}

	for want, args := range map[string][]string{
		"perfetto, html or otlp": {"export", "--format", "svg", "-o", "x", path},
		"an output file with -o": {"export", "--format", "html", path},
		"would overwrite":        {"export", "--format", "html", "-o", path, path},
		"no such file":           {"export", "--format", "html", "-o", "missing/x", path},
		"--source-dir":           {"ui", "--source-dir", "missing", path},
		"--listen":               {"ui", "--listen", "127.0.0.1", path},
	} {
		if got := fixture.Exec(t, fixture.Ortrace(t), args...); got.Status != statusFailure || !strings.Contains(got.Stderr, want) {
			t.Errorf("%q: status %d, %q; want %q", args, got.Status, got.Stderr, want)
		}
	}
	if !bytes.Equal(export("perfetto"), events) {
		t.Error("a second export differs")
	}
}
