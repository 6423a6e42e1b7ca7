//go:build linux && amd64

package page

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/ui/web"
)

// Perfetto and Firefox both send requests of their own. Each gets a proxy that refuses them all.
func refusingProxy(t *testing.T) *url.URL {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	must(t, err)
	return address
}

// keep stores a screenshot, if the variable ORTRACE_SCREENSHOTS names a directory.
func keep(t *testing.T, name string, take func() []byte) {
	if dir := os.Getenv("ORTRACE_SCREENSHOTS"); dir != "" {
		must(t, os.WriteFile(filepath.Join(dir, name+".png"), take(), 0o644))
	}
}

// deaf is a test that does not fail at errors in the console.
type deaf struct{ *testing.T }

func (deaf) Errorf(string, ...any) {}

func TestPerfettoOpensTheExport(t *testing.T) {
	prefix := fixture.Prefix(t, "ORTRACE_VIZTRACER", "a conda-forge prefix with viztracer")
	ui, _ := filepath.Glob(filepath.Join(prefix, "lib", "python3.*", "site-packages", "viztracer", "web_dist"))
	if len(ui) == 0 {
		t.Fatalf("%s has no Perfetto UI", prefix)
	}
	path, exported := traceSlow(t, buildSlow(t), "join", "--backend", "ptrace")
	trace, routes := exported("perfetto"), http.NewServeMux()
	routes.Handle("/", http.FileServer(http.Dir(ui[0])))
	routes.HandleFunc("/trace.json", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, trace) })
	server := httptest.NewServer(routes)
	defer server.Close()

	tab := openBrowser(deaf{t}, chromedp.ProxyServer(refusingProxy(t).Host),
		chromedp.Flag("proxy-bypass-list", "<-loopback>;"+server.Listener.Addr().String()))
	tab.do(chromedp.Navigate(server.URL + "/#!/?url=" + server.URL + "/trace.json"))
	tab.until(`document.querySelector(".track-group-panel, .track")`)
	count := func(query string) time.Duration {
		const run = `[...globals.engines.values()][0].query(%q).then((result) => result.firstRow({n: 0}).n)`
		return evaluate[time.Duration](tab, run, "select coalesce("+query+", 0) as n")
	}
	want := inReport(t, path)
	for query, want := range map[string]time.Duration{
		"(select sum(value) from stats where severity in ('error', 'data_loss'))":       0,
		"(select sum(dur) from slice where name = '" + destructor + " on database')":    want.destructor,
		"(select depth from slice where name = '" + destructor + " on database')":       2,
		"(select sum(dur) from slice where category = 'critical-path')":                 want.critical,
		"(select count(*) from thread where name in ('flusher', 'Critical path'))":      2,
		"(select count(*) from flow join slice on slice_in = slice.id and name='join')": 1,
	} {
		if got := count(query); got != want {
			t.Errorf("%s is %d, want %d", query, got, want)
		}
	}
	keep(t, "perfetto", func() []byte {
		time.Sleep(3 * time.Second) // Its tracks fill in one by one.
		picture, err := chromedp.Run(tab.ctx, chromedp.CaptureScreenshot())
		must(t, err)
		return picture
	})
}

// firefox speaks Marionette, Firefox's own protocol for automation: JSON messages, each after its length and a colon.
type firefox struct {
	*testing.T
	conn net.Conn
	in   *bufio.Reader
}

func openFirefox(t *testing.T) firefox {
	dir, proxy := t.TempDir(), refusingProxy(t)
	settings := fmt.Sprintf(`user_pref("marionette.port", 0); user_pref("network.dns.disabled", true);
		user_pref("network.proxy.type", 1); user_pref("network.proxy.failover_direct", false);
		user_pref("network.proxy.allow_bypass", false);
		user_pref("network.proxy.http", %[1]q); user_pref("network.proxy.http_port", %[2]s);
		user_pref("network.proxy.ssl", %[1]q); user_pref("network.proxy.ssl_port", %[2]s);`, proxy.Hostname(), proxy.Port())
	must(t, os.WriteFile(filepath.Join(dir, "user.js"), []byte(settings), 0o644))
	cmd := exec.Command(fixture.Need(t, "firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", dir)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), "HOME="+dir), &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	var port []byte
	for deadline := time.Now().Add(2 * patience); len(port) == 0; time.Sleep(50 * time.Millisecond) {
		if port, _ = os.ReadFile(filepath.Join(dir, "MarionetteActivePort")); time.Now().After(deadline) {
			t.Fatal("Firefox did not start")
		}
	}
	conn, err := net.Dial("tcp", "127.0.0.1:"+strings.TrimSpace(string(port)))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	f := firefox{t, conn, bufio.NewReader(conn)}
	f.receive()
	f.send("NewSession", nil)
	f.send("SetWindowRect", map[string]any{"width": 1440, "height": 900})
	return f
}

func (f firefox) receive() []byte {
	must(f, f.conn.SetDeadline(time.Now().Add(2*patience)))
	var length int
	_, err := fmt.Fscanf(f.in, "%d:", &length)
	must(f, err)
	message := make([]byte, length)
	_, err = io.ReadFull(f.in, message)
	must(f, err)
	return message
}

func (f firefox) send(command string, parameters map[string]any) any {
	f.Helper()
	message, err := json.Marshal([]any{0, 1, "WebDriver:" + command, parameters})
	must(f, err)
	fmt.Fprintf(f.conn, "%d:%s", len(message), message)
	var reply [4]any
	if must(f, json.Unmarshal(f.receive(), &reply)); reply[2] != nil {
		f.Fatalf("%s: %v", command, reply[2])
	}
	result, _ := reply[3].(map[string]any)
	return result["value"]
}

func (f firefox) until(condition string) {
	f.Helper()
	script := map[string]any{"script": "return !!(" + condition + ")", "args": []any{}}
	for deadline := time.Now().Add(patience); f.send("ExecuteScript", script) != true; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.keep("firefox-failed")
			f.Fatalf("never true: %s", condition)
		}
	}
}

func (f firefox) press(keys string) {
	var actions []map[string]string
	for _, key := range strings.Split(keys, "") {
		actions = append(actions, map[string]string{"type": "keyDown", "value": key})
		actions = append(actions, map[string]string{"type": "keyUp", "value": key})
	}
	keyboard := map[string]any{"type": "key", "id": "keyboard", "actions": actions}
	f.send("PerformActions", map[string]any{"actions": []any{keyboard}})
}

func (f firefox) keep(name string) {
	keep(f.T, name, func() []byte {
		encoded, _ := f.send("TakeScreenshot", map[string]any{"full": false}).(string)
		picture, err := base64.StdEncoding.DecodeString(encoded)
		must(f, err)
		return picture
	})
}

func TestThePageWorksInFirefox(t *testing.T) {
	const enter = "\ue007"
	path, exported := traceSlow(t, buildSlow(t), "join", "--backend", "ptrace")
	tl, err := timeline.Read(path)
	must(t, err)
	server := httptest.NewServer(web.NewHandler(tl, nil, web.Options{}))
	defer server.Close()
	f := openFirefox(t)
	for name, address := range map[string]string{"file": "file://" + exported("html"), "served": server.URL} {
		f.send("Navigate", map[string]any{"url": address})
		f.until(`document.body.classList.contains("painted")`)
		f.until(fmt.Sprintf(patch, "critical-path"))
		f.press("/under write_index" + enter)
		f.until(`document.getElementById("details").innerText.includes("under write_index")`)
		f.until(`location.hash.includes("write_index")`)
		f.keep("firefox-" + name)
	}
	f.send("Navigate", map[string]any{"url": server.URL + "/pprof/flamegraph?si=critical"})
	f.until(`document.getElementById("stack-chart").innerText.includes("write_index")`)
	f.keep("firefox-flame")
}
