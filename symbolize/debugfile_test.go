//go:build linux

package symbolize

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
)

// splitPlugin is a stripped library with a link to its debug file, plugin.debug.
type splitPlugin struct {
	stripped, debug []byte
	buildID         string
	hidden          uint64
}

const hiddenFrames = "hidden_step plugin.c:12"

func split(t *testing.T, flags ...string) splitPlugin {
	t.Helper()
	path, objcopy := buildPlugin(t, flags...), fixture.Need(t, "objcopy")
	whole := open(t, path)
	fixture.Run(t, objcopy, "--only-keep-debug", "--compress-debug-sections", path, path+".debug")
	fixture.Run(t, objcopy, "--strip-all", "--add-gnu-debuglink="+path+".debug", path)
	return splitPlugin{read(t, path), read(t, path+".debug"), whole.BuildID(), address(t, whole, "hidden_step") + 1}
}

// frames installs the library alone in a new directory and symbolizes its static function.
func (p splitPlugin) frames(t *testing.T, cache *Cache) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plugin")
	write(t, path, p.stripped)
	b, err := cache.Open("", path)
	if err != nil {
		t.Fatal(err)
	}
	return describe(b.Online().Frames(p.hidden))
}

func TestDebugFilesUnderARoot(t *testing.T) {
	withID, noID := split(t), split(t, "-Wl,--build-id=none")
	other := split(t, "-O1").debug
	byID := "/usr/lib/debug/.build-id/" + withID.buildID[:2] + "/" + withID.buildID[2:] + ".debug"
	for _, c := range []struct {
		name, at string
		plugin   splitPlugin
		debug    []byte
		want     string
	}{
		{"build id", byID, withID, withID.debug, hiddenFrames},
		{"beside", "/opt/plugin.debug", withID, withID.debug, hiddenFrames},
		{"in .debug", "/opt/.debug/plugin.debug", noID, noID.debug, hiddenFrames},
		{"mirrored", "/usr/lib/debug/opt/plugin.debug", noID, noID.debug, hiddenFrames},
		{"wrong build id", byID, withID, other, ""},
		{"wrong checksum", "/opt/plugin.debug", noID, other, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, dir+"/opt/plugin.1", c.plugin.stripped)
			write(t, dir+c.at, c.debug)
			// An absolute link means something else on the host, and /proc/PID/root goes with its process.
			root := filepath.Join(t.TempDir(), "root")
			for link, target := range map[string]string{dir + "/opt/plugin": "/opt/plugin.1", root: dir} {
				if err := os.Symlink(target, link); err != nil {
					t.Fatal(err)
				}
			}
			b := openWith(t, Options{}, root, "/opt/plugin")
			if err := os.Remove(root); err != nil {
				t.Fatal(err)
			}
			if got := describe(b.Frames(c.plugin.hidden)); got != c.want {
				t.Errorf("frames = %q, want %q", got, c.want)
			}
		})
	}
}

func TestMiniDebugInfo(t *testing.T) {
	p, dir := split(t), t.TempDir()
	write(t, dir+"/plugin", p.stripped)
	write(t, dir+"/mini", p.debug)
	fixture.Run(t, fixture.Need(t, "xz"), dir+"/mini")
	fixture.Run(t, "objcopy", "--add-section", ".gnu_debugdata="+dir+"/mini.xz", dir+"/plugin")
	if got := open(t, dir+"/plugin").Name(p.hidden); got != "hidden_step" {
		t.Errorf("Name = %q, want hidden_step", got)
	}
}

// asking returns a cache that asks servers, and its progress lines.
func asking(t *testing.T, urls ...string) (*Cache, *[]string) {
	lines := new([]string)
	cache := NewCache(Options{Debuginfod: urls, Progress: func(line string) { *lines = append(*lines, line) }})
	t.Cleanup(cache.Close)
	return cache, lines
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// serve starts the real debuginfod on dir and waits until it has a build id.
func serve(t *testing.T, dir, buildID string) (url string) {
	t.Helper()
	listener := listen(t)
	url = "http://" + listener.Addr().String()
	listener.Close()
	server := exec.Command(fixture.Need(t, "debuginfod"), "-d", ":memory:", "-p", strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), "-F", dir)
	server.Env = []string{"HOME=" + t.TempDir()} // With no DEBUGINFOD_URLS it asks no other server.
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if response, err := http.Get(url + "/buildid/" + buildID + "/debuginfo"); err == nil {
			if response.Body.Close(); response.StatusCode == http.StatusOK {
				return url
			}
		}
	}
	t.Fatal("debuginfod never served the file")
	return ""
}

func TestDebuginfod(t *testing.T) {
	known, unknown := split(t), split(t, "-O1")
	served, cached := t.TempDir(), t.TempDir()
	t.Setenv("DEBUGINFOD_CACHE_PATH", cached)
	write(t, served+"/plugin.debug", known.debug)
	url := serve(t, served, known.buildID)

	t.Setenv("DEBUGINFOD_URLS", url)
	if cache, _ := asking(t); known.frames(t, cache) != "" {
		t.Error("a cache with no servers asked one")
	}
	// The second round finds both the file and the miss in the cache.
	for round, requests := range []int{2, 0} {
		cache, lines := asking(t, url+"/")
		if got, none := known.frames(t, cache), unknown.frames(t, cache); got != hiddenFrames || none != "" || len(*lines) != requests {
			t.Errorf("round %d: frames %q and %q, progress %q", round, got, none, *lines)
		}
	}
	if got := read(t, filepath.Join(cached, known.buildID, "debuginfo")); len(got) != len(known.debug) {
		t.Errorf("the cache holds %d bytes, want %d", len(got), len(known.debug))
	}
}

func TestDebuginfodServersThatFail(t *testing.T) {
	first, second := split(t), split(t, "-O1")
	stalling := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(first.debug[:100])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	defer stalling.Close()
	wrong := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>")) }))
	defer wrong.Close()
	for _, c := range []struct {
		name, url, timeout, complaint string
		requests                      int
	}{
		{"never answers", listen(t).Addr().String(), "0.1", "no answer for 100ms", 1},
		{"stalls", stalling.URL, "0.1", "no answer for 100ms", 1},
		{"sends something else", wrong.URL, "60", "another build", 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			cached := t.TempDir()
			t.Setenv("DEBUGINFOD_CACHE_PATH", cached)
			t.Setenv("DEBUGINFOD_TIMEOUT", c.timeout)
			cache, lines := asking(t, c.url)
			frames := first.frames(t, cache) + second.frames(t, cache)
			if log := strings.Join(*lines, "\n"); frames != "" || strings.Count(log, "asking") != c.requests || !strings.Contains(log, c.complaint) {
				t.Errorf("frames %q, progress:\n%s", frames, log)
			}
			if left, _ := filepath.Glob(cached + "/*/*"); left != nil {
				t.Errorf("the cache holds %q", left)
			}
		})
	}
}
