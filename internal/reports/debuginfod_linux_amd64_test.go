package reports

import (
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
)

func TestDebuginfodIsAskedAtOnceAndOnlyForWhatIsShown(t *testing.T) {
	const first, second, idle = "aaaa", "bbbb", "cccc"
	debugFiles, libraries := map[string]string{}, []string{"-Wl,--no-as-needed"}
	for id, macro := range map[string]string{first: "-DBUSY", second: "-DBUSY", idle: "-DIDLE"} {
		library := fixture.Build(t, "testdata/library.c", macro, "-shared", "-fPIC", "-Wl,--build-id=0x"+id)
		fixture.Run(t, fixture.Need(t, "strip"), "-o", library+".so", library)
		debugFiles[id], libraries = library, append(libraries, library+".so")
	}
	var mu sync.Mutex
	var asked []string
	both := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := strings.Split(r.URL.Path, "/")[2]
		mu.Lock()
		asked = append(asked, id)
		if len(asked) == 2 {
			close(both)
		}
		mu.Unlock()
		// Nothing is answered until two requests are waiting.
		select {
		case <-both:
			content, _ := os.ReadFile(debugFiles[id])
			_, _ = w.Write(content)
		case <-time.After(time.Minute):
		}
	}))
	defer server.Close()
	t.Setenv("DEBUGINFOD_URLS", server.URL)
	t.Setenv("DEBUGINFOD_TIMEOUT", "0")
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())

	run := fixture.Trace(t, "--quiet", fixture.Build(t, "testdata/library.c", libraries...))
	if text := report(t, run.Path); strings.Count(text, "exit handler hidden_handler") != 2 {
		t.Errorf("the report does not name both handlers:\n%s", text)
	}
	mu.Lock()
	defer mu.Unlock()
	if slices.Sort(asked); !slices.Equal(asked, []string{first, second}) {
		t.Errorf("the server was asked for %q", asked)
	}
}

func TestDebuginfodIsAskedAboutTheSystemOnlyForACrash(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.NotFound(w, r)
	}))
	defer server.Close()
	t.Setenv("DEBUGINFOD_URLS", server.URL)
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	// The machine may have libc's debug file, so the frames that lack one are the C++ runtime's.
	program := fixture.Build(t, "testdata/throws.cpp")
	fixture.Trace(t, "--quiet", program)
	if requests.Load() != 0 {
		t.Errorf("a clean run made %d requests", requests.Load())
	}
	fixture.Trace(t, "--quiet", program, "throw")
	if requests.Load() == 0 {
		t.Error("a crash made no request")
	}
}
