package reports

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

func TestSymbolize(t *testing.T) {
	t.Setenv("DEBUGINFOD_URLS", "")
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	const id = "0123456789abcdef"
	whole := fixture.Build(t, "testdata/late_crash.c", "-Wl,--build-id=0x"+id)
	other := fixture.Build(t, "testdata/late_crash.c", "-Wl,--build-id=0xfedcba")
	stripped := filepath.Join(fixture.Dir(t), "late_crash")
	fixture.Run(t, fixture.Need(t, "strip"), "-o", stripped, whole)
	run := fixture.Trace(t, stripped)
	mustMatch(t, run.Stderr, `Build ids\n +`+id+` +late_crash\n`, "ortrace symbolize")
	mustMatch(t, report(t, "--format", "json", run.Path), `"build_id": ?"`+id+`"`)

	symbolize := func(trace string, args ...string) (fixture.Result, string) {
		out := filepath.Join(fixture.Dir(t), "named.ortrace")
		return fixture.Exec(t, fixture.Ortrace(t), append([]string{"symbolize", "-o", out, trace}, args...)...), out
	}
	// The second line is that of the call, and not the one that it returns to.
	lines := []string{`#0 +count +\S*late_crash.c:6 `, `#1 +flush_counters +\S*late_crash.c:9 `}

	t.Run("another build", func(t *testing.T) {
		result, out := symbolize(run.Path, "--debug-dir", filepath.Dir(other))
		if _, err := os.Stat(out); result.Status != 125 || err == nil {
			t.Errorf("status %d, and the output: %v", result.Status, err)
		}
		mustMatch(t, result.Stderr, "refused "+other+", whose build id is fedcba and not "+id)
	})
	t.Run("both builds", func(t *testing.T) {
		result, out := symbolize(run.Path, "--debug-dir", filepath.Dir(other), "--debug-dir", filepath.Dir(whole))
		mustMatch(t, result.Stderr, "^ortrace: late_crash: names from "+whole+"\n$")
		mustMatch(t, report(t, out), lines...)
	})
	t.Run("debuginfod", func(t *testing.T) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/buildid/"+id+"/debuginfo" {
				t.Errorf("the server was asked for %s", r.URL)
			}
			http.ServeFile(w, r, whole)
		}))
		defer server.Close()
		t.Setenv("DEBUGINFOD_URLS", server.URL)
		_, out := symbolize(run.Path)
		mustMatch(t, report(t, out), lines...)
	})
	t.Run("a cut trace stays cut", func(t *testing.T) {
		content, _ := os.ReadFile(run.Path)
		cut := filepath.Join(fixture.Dir(t), "cut.ortrace")
		if err := os.WriteFile(cut, content[:len(content)-1], 0o644); err != nil {
			t.Fatal(err)
		}
		_, out := symbolize(cut, "--debug-dir", filepath.Dir(whole))
		mustMatch(t, report(t, out), append(lines, "cut short")...)
	})
	t.Run("bad input", func(t *testing.T) {
		for why, args := range map[string][]string{
			"not an ortrace trace": {whole},
			"is not a directory":   {run.Path, "--debug-dir", whole},
			"would overwrite":      {run.Path, "--debug-dir", filepath.Dir(whole), "-o", run.Path},
			"found none":           {run.Path},
		} {
			result, _ := symbolize(args[0], args[1:]...)
			if mustMatch(t, result.Stderr, why); result.Status != 125 {
				t.Errorf("%q gave status %d", args, result.Status)
			}
		}
	})
}
