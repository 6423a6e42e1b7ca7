package ptrace

import (
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// sink probes each symbol site_* of a program at a fixed address, and checks the order of what it is told.
type sink struct {
	*testing.T
	backend *Backend
	path    string
	// placed and hold, if set, run after the probes are placed and at each hit.
	placed func(*process)
	hold   func(*backend.Hit) time.Duration

	binary   *symbolize.Binary
	names    map[*probe.Probe]string
	hits     map[string]int
	threads  map[int]*life
	captures []backend.Capture
	status   unix.WaitStatus
	output   string
}

type life struct {
	name         string
	state        trace.State
	since, event int64
	spent        [4]time.Duration
	ended        bool
}

func (s *sink) run(args ...string) {
	s.Helper()
	out, err := os.Create(filepath.Join(s.TempDir(), "out"))
	if err != nil {
		s.Fatal(err)
	}
	defer out.Close()
	s.backend, s.names, s.hits, s.threads = New(), map[*probe.Probe]string{}, map[string]int{}, map[int]*life{}
	cmd := &backend.Command{Path: s.path, Args: append([]string{s.path}, args...), Stdin: os.Stdin, Stdout: out, Stderr: out}
	if _, err := s.backend.Launch(cmd, s); err != nil {
		s.Fatal(err)
	}
	select {
	case <-s.backend.Done():
	case <-time.After(time.Minute):
		s.Error("the program did not end")
		s.backend.Kill(trace.CaptureTimeout)
	}
	if err := s.backend.Close(); err != nil {
		s.Error(err)
	}
	text, _ := os.ReadFile(out.Name())
	s.output = string(text)
}

func (s *sink) see(at backend.At) *life {
	l := s.threads[at.TID]
	if l == nil || l.ended || at.Time < l.event {
		s.Errorf("event at %+v does not fit the thread %+v", at, l)
		return &life{}
	}
	l.event = at.Time
	return l
}

func (s *sink) Exec(at backend.At, _ int) {
	s.threads[at.PID] = &life{state: trace.Runnable, since: at.Time}
	cache := symbolize.NewCache(symbolize.Options{})
	s.Cleanup(cache.Close)
	binary, err := cache.Open("", s.path)
	if err != nil {
		s.Error(err)
		return
	}
	s.binary = binary
	file, _ := elf.NewFile(binary.File())
	symbols, _ := file.Symbols()
	var probes []*probe.Probe
	for _, symbol := range symbols {
		if name, ok := strings.CutPrefix(symbol.Name, "site_"); ok {
			p := &probe.Probe{Kind: probe.KeyCall, Addr: symbol.Value}
			s.names[p], probes = name, append(probes, p)
		}
	}
	for _, refusal := range s.backend.Place(at.PID, binary, 0, probes) {
		s.Error(s.names[refusal.Probe], refusal.Err)
	}
	if s.placed != nil {
		s.placed(s.backend.processes()[0])
	}
}

func (s *sink) Hit(hit *backend.Hit) time.Duration {
	s.see(hit.At)
	s.hits[s.names[hit.Probe]]++
	if s.hold != nil {
		return s.hold(hit)
	}
	return 0
}

func (s *sink) ThreadStart(at backend.At, child int, tp uint64) {
	if s.see(at); tp == 0 {
		s.Errorf("thread %d has no thread pointer", child)
	}
	s.threads[child] = &life{state: trace.Runnable, since: at.Time}
}

func (s *sink) State(at backend.At, state trace.State, _ uint64) {
	l := s.see(at)
	l.spent[l.state] += time.Duration(at.Time - l.since)
	l.state, l.since = state, at.Time
}

func (s *sink) Totals(at backend.At, spent [4]time.Duration, now trace.State) {
	l := s.see(at)
	for state, d := range spent {
		l.spent[state] += d
		l.since += int64(d)
	}
	if l.state = now; l.since != at.Time {
		s.Errorf("the totals of thread %d miss %d ns", at.TID, at.Time-l.since)
	}
}

func (s *sink) ThreadExit(at backend.At, _ bool) {
	s.State(at, trace.Stopped, 0)
	s.see(at).ended = true
}

func (s *sink) Capture(c *backend.Capture) {
	for _, t := range c.Threads {
		if s.threads[t.TID].ended {
			s.Errorf("thread %d was captured after its exit", t.TID)
		}
	}
	s.captures = append(s.captures, *c)
}

func (s *sink) ThreadName(at backend.At, name string)             { s.see(at).name = name }
func (s *sink) ProcessExit(_ backend.At, status unix.WaitStatus)  { s.status = status }
func (s *sink) Fork(backend.At, int)                              { s.Error("an unexpected fork") }
func (s *sink) Join(_, _ backend.At)                              { s.Error("an unexpected join") }
func (s *sink) Gap(backend.At, trace.GapKind, int64, int, string) {}
func (s *sink) Signal(*backend.Signal)                            {}
func (s *sink) Note(string, bool)                                 {}
