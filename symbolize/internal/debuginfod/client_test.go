package debuginfod

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAnErrorIsNotRememberedAsAMiss(t *testing.T) {
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	statuses := make(chan int, 2)
	statuses <- http.StatusServiceUnavailable
	statuses <- http.StatusOK
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(<-statuses)
		_, _ = w.Write([]byte(r.URL.Path))
	}))
	defer server.Close()
	valid := func(path string) bool {
		data, _ := os.ReadFile(path)
		return string(data) == "/prefix/buildid/abcd/debuginfo"
	}
	c := New([]string{server.URL + "/prefix/"}, nil)
	defer c.Close()
	for attempt, want := range []bool{false, true} {
		if path, ok := c.Fetch("abcd", "library", valid); ok != want || valid(path) != want {
			t.Errorf("attempt %d: Fetch = %q, %v", attempt, path, ok)
		}
	}
}

func TestSettings(t *testing.T) {
	const content = "0123456789"
	headers := filepath.Join(t.TempDir(), "headers")
	if err := os.WriteFile(headers, []byte("not a header\n\nX-Pass: a:b\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Pass") != "a:b" || r.Header.Get("X-Debuginfod-Maxsize") != os.Getenv("DEBUGINFOD_MAXSIZE") {
			w.WriteHeader(http.StatusUnauthorized)
		}
		if strings.Contains(r.URL.Path, "streamed") {
			w.(http.Flusher).Flush()
		}
		_, _ = w.Write([]byte(content))
	}))
	defer server.Close()
	for _, c := range []struct{ buildID, maxSize, headers, complaint string }{
		{"sized", "", headers, ""},
		{"streamed", "10", headers, ""},
		{"sized", "9", headers, "larger than DEBUGINFOD_MAXSIZE"},
		{"streamed", "9", headers, "larger than DEBUGINFOD_MAXSIZE"},
		{"sized", "", "", "status 401"},
		{"sized", "", headers + ".absent", "DEBUGINFOD_HEADERS_FILE: open"},
	} {
		t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
		t.Setenv("DEBUGINFOD_MAXSIZE", c.maxSize)
		t.Setenv("DEBUGINFOD_HEADERS_FILE", c.headers)
		log := ""
		client := New([]string{server.URL}, func(line string) { log += line + "\n" })
		_, ok := client.Fetch(c.buildID, "library", func(path string) bool {
			data, _ := os.ReadFile(path)
			return string(data) == content
		})
		if ok != (c.complaint == "") || !strings.Contains(log, c.complaint) {
			t.Errorf("%+v: fetched is %v after:\n%s", c, ok, log)
		}
	}
}

func TestZeroSecondsIsNoLimit(t *testing.T) {
	for value, want := range map[string]time.Duration{"0": forever, "-1": forever, "2": 2 * time.Second, "": defaultSilence} {
		t.Setenv("DEBUGINFOD_TIMEOUT", value)
		if s, _ := readSettings(); s.silence != want {
			t.Errorf("%q gives %v, want %v", value, s.silence, want)
		}
	}
}
