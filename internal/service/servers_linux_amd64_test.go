package service

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// The servers listen on Unix sockets in the test's own directories.

// unprivileged returns a command that a root test runs as nobody, and that SIGQUIT ends with the test.
func unprivileged(t *testing.T, dir, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.WaitDelay = dir, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) }
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	return cmd
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

func children(t *testing.T, server *exec.Cmd) []string {
	return strings.Fields(fixture.Exec(t, fixture.Need(t, "pgrep"), "-P", strconv.Itoa(server.Process.Pid)).Stdout)
}

// load makes requests on two goroutines until it is stopped.
type load struct {
	done    atomic.Int64
	stopped atomic.Bool
	clients sync.WaitGroup
}

func startLoad(t *testing.T, request func() error) *load {
	l := new(load)
	for range 2 {
		l.clients.Go(func() {
			for ; !l.stopped.Load(); time.Sleep(time.Millisecond) {
				if err := request(); err != nil {
					t.Errorf("a request failed: %v", err)
					return
				}
				l.done.Add(1)
			}
		})
	}
	t.Cleanup(l.stop)
	return l
}

func (l *load) stop() { l.stopped.Store(true); l.clients.Wait() }

// attachAndStop attaches to a server under load, lets it serve some more requests, and stops it.
func attachAndStop(t *testing.T, backend string, server *exec.Cmd, workers []string, l *load, requests int64) {
	t.Helper()
	r := &recording{t: t, path: filepath.Join(fixture.Dir(t), "server.ortrace")}
	eventually(t, "the server is busy", func() bool { return l.done.Load() > 0 || t.Failed() })
	tracer := exec.CommandContext(t.Context(), fixture.Ortrace(t), "attach", "--backend", backend, "--duration", "2m",
		"-o", r.path, strconv.Itoa(server.Process.Pid))
	r.expect(start(t, tracer, tracer.StderrPipe), "ortrace: attached")
	requests += l.done.Load()
	eventually(t, "the requests are served", func() bool { return l.done.Load() >= requests || t.Failed() })
	l.stop()
	_ = server.Process.Signal(syscall.SIGTERM)
	if serverErr, err := server.Wait(), tracer.Wait(); serverErr != nil || err != nil {
		t.Fatalf("the server ended with %v, and ortrace with %v", serverErr, err)
	}

	tl, err := timeline.Read(r.path)
	if err != nil {
		t.Fatal(err)
	}
	for _, pid := range workers {
		exited := func(p *timeline.Process) bool {
			return strconv.Itoa(p.PID) == pid && p.Outcome.Kind == trace.OutcomeExit && p.Parent == tl.Root()
		}
		if !slices.ContainsFunc(tl.Processes, exited) {
			t.Errorf("the end of worker %s is not in the trace", pid)
		}
	}
	if alarms := fixture.ReadReport(t, r.path).Alarms(); len(alarms) > 0 || tl.Root().Stop == nil {
		t.Errorf("the stop signal is %v, and the findings are %+v", tl.Root().Stop, alarms)
	}
	t.Logf("%d workers, %d processes and %d requests", len(workers), tl.Counts.Processes, l.done.Load())
}

const nginxConfig = `daemon off; worker_processes 4; pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	server { listen unix:socket; return 200 served; }
}`

func TestNginx(t *testing.T) {
	nginx := fixture.Need(t, "/usr/sbin/nginx")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		dir := fixture.Dir(t)
		if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(nginxConfig), 0o644); err != nil {
			t.Fatal(err)
		}
		work := filepath.Join(dir, "work")
		const script = `mkdir work && cd work && exec "$0" -p "$PWD" -c ../nginx.conf -e stderr`
		server := unprivileged(t, dir, "sh", "-c", script, nginx)
		start(t, server, server.StderrPipe)
		eventually(t, "nginx has its workers", func() bool { return len(children(t, server)) == 4 })
		client := http.Client{Transport: &http.Transport{
			DisableKeepAlives: true,
			DialContext: func(context.Context, string, string) (net.Conn, error) {
				return net.Dial("unix", filepath.Join(work, "socket"))
			},
		}}
		attachAndStop(t, backend, server, children(t, server), startLoad(t, func() error {
			response, err := client.Get("http://nginx/")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if body, err := io.ReadAll(response.Body); string(body) != "served" {
				return fmt.Errorf("got %q: %w", body, err)
			}
			return nil
		}), 500)
	})
}

func TestPostgres(t *testing.T) {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		fixture.Missing(t, "PostgreSQL is not installed")
	}
	bin, dir := filepath.Dir(installed[0]), fixture.Dir(t)
	initdb := unprivileged(t, dir, installed[0], "--no-sync", "--no-locale", "-A", "trust", "-U", "tester", "data")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		server := unprivileged(t, dir, bin+"/postgres", "-D", "data", "-F", "-h", "", "-k", dir, "-p", "5432")
		start(t, server, server.StdoutPipe)
		// Each connection is a process of the server's.
		query := func(sql string) (string, error) {
			psql := exec.Command(bin+"/psql", "-XAt", "-h", dir, "-p", "5432", "-U", "tester", "-c", sql, "postgres")
			out, err := psql.Output()
			return string(out), err
		}
		var workers []string
		eventually(t, "postgres has its workers", func() bool {
			pids, _ := query("select pid from pg_stat_activity where backend_type <> 'client backend'")
			workers = strings.Fields(pids)
			return len(workers) >= 5
		})
		attachAndStop(t, backend, server, workers, startLoad(t, func() error {
			_, err := query("select count(*) from pg_class")
			return err
		}), 12)
	})
}
