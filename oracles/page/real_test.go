//go:build linux && amd64

package page

import (
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/ortrace/ortrace/internal/fixture"
)

// openCase traces one of the corpus's programs, exports it, and opens the file.
func openCase(t *testing.T, name, program string) tab {
	tab, out := openBrowser(t), fixture.Dir(t)
	fixture.Run(t, "sh", fixture.Path("testdata", "cases", name, "build.sh"), out)
	traced := fixture.Trace(t, "--backend", "ptrace", "--quiet", "--", filepath.Join(out, program))
	page := filepath.Join(out, "trace.html")
	fixture.Run(t, fixture.Ortrace(t), "export", "--format", "html", "-o", page, traced.Path)
	tab.open("file://" + page)
	return tab
}

func TestRealCrash(t *testing.T) {
	tab := openCase(t, "unload_key_destructor", "bad")
	tab.shows("#findings", "code-unloaded")
	tab.shows("#details", "cache_release", "Key created by main")
	tab.find("fault")
	tab.click(".open .step")
	tab.shows("#details h3", "created key")
}

func TestRealONNXRuntime(t *testing.T) {
	fixture.ORT(t)
	tab := openCase(t, "ort_healthy", "good")
	tab.find("exit-handlers")
	tab.click("#search")
	tab.press("ReleaseEnv" + kb.Enter)
	tab.shows("#details", "ReleaseEnv")
	tab.click("#as-table")
	tab.shows("#rows", "Env 1")
}
