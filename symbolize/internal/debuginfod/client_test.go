package debuginfod

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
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
