package ebpf

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// patience is far beyond what any step takes, even in an emulator.
const patience = 2 * time.Minute

// The kinds that the tests' own probes borrow.
const (
	marked    = probe.Detach
	described = probe.Cancel
)

// build compiles a file of testdata, unless ORTRACE_PREBUILT names a directory
// that has the result, as it does in a virtual machine without a compiler.
func build(t *testing.T, name string, flags ...string) string {
	t.Helper()
	m32 := slices.Contains(flags, "-m32")
	if dir := os.Getenv("ORTRACE_PREBUILT"); dir != "" {
		if m32 {
			name += "32"
		}
		return filepath.Join(dir, name)
	}
	if m32 {
		fixture.NeedM32(t)
	}
	return fixture.BuildWith(t, "gcc", filepath.Join("testdata", name+".c"), append(flags, "-ldl")...)
}

// call is one call to the Sink.
type call struct {
	what string
	backend.At
	// arg is the child, the status, the state, the number lost, or 1 for killed or held.
	arg     int
	text    string
	values  probe.Values
	tp      uint64
	gap     trace.GapKind
	capture backend.Capture
	stacks  map[int][]string
}

// session is a back end with a Sink that keeps what it is told and checks the order of it.
type session struct {
	*testing.T
	*Backend
	pid           int
	stdin, stdout *os.File
	cache         *symbolize.Cache
	probes        map[*symbolize.Binary][]*probe.Probe
	modules       map[int]map[uint64]mapping // by pid and dynamic section
	clock         map[int]int64
	stateSince    map[int]int64
	stacks        bool
	// once has the probe on mark remove itself.
	once bool

	// gate, while locked, makes the Sink stall at a mark.
	gate    sync.Mutex
	stalled atomic.Bool

	mu    sync.Mutex
	calls []call
}

func newSession(t *testing.T, o options) *session {
	t.Helper()
	fixture.NeedRoot(t)
	b, err := newBackend(o)
	if err != nil {
		fixture.Missing(t, err.Error())
	}
	s := &session{
		T: t, Backend: b, cache: symbolize.NewCache(symbolize.Options{}), probes: map[*symbolize.Binary][]*probe.Probe{},
		modules: map[int]map[uint64]mapping{}, clock: map[int]int64{}, stateSince: map[int]int64{},
	}
	t.Cleanup(func() {
		b.killAll()
		if err := b.Close(); err != nil {
			t.Error(err)
		}
		s.cache.Close()
	})
	return s
}

func (s *session) pipe() (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

func (s *session) launch(args ...string) {
	s.Helper()
	cmd := &backend.Command{Path: args[0], Args: args, Stderr: os.Stderr}
	cmd.Stdin, s.stdin = s.pipe()
	s.stdout, cmd.Stdout = s.pipe()
	var err error
	if s.pid, err = s.Launch(cmd, sink{s}); err != nil {
		s.Fatal(err)
	}
	cmd.Stdout.Close()
}

// proceed lets a program that waits for the test go on.
func (s *session) proceed() { s.stdin.Close() }

func (s *session) finish() {
	s.Helper()
	select {
	case <-s.Done():
	case <-time.After(patience):
		s.Fatal("the command did not end")
	}
	if err := s.Detach(); err != nil {
		s.Fatal(err)
	}
}

func (s *session) output() string {
	out, _ := io.ReadAll(s.stdout)
	return string(out)
}

func (s *session) all(what string) []call {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []call
	for _, c := range s.calls {
		if c.what == what {
			found = append(found, c)
		}
	}
	return found
}

func (s *session) until(what string, done func() bool) {
	s.Helper()
	for limit := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(limit) {
			s.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *session) await(what string, n int) {
	s.Helper()
	s.until(what, func() bool { return len(s.all(what)) >= n })
}

// expect returns the calls of one kind, of which there must be n.
func (s *session) expect(what string, n int) []call {
	s.Helper()
	found := s.all(what)
	if len(found) != n {
		s.Fatalf("got %d of %q, want %d; the first: %+v; gaps: %+v", len(found), what, n, found[:min(len(found), 5)], s.all("gap"))
	}
	return found
}

func (s *session) note(c call) {
	if c.TID != 0 {
		if c.Time < s.clock[c.TID] {
			s.Errorf("%s of thread %d is %d ns before the thread's previous event", c.what, c.TID, s.clock[c.TID]-c.Time)
		}
		s.clock[c.TID] = c.Time
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, c)
}

func argument(a *arch.Arch, i int) probe.Fetch {
	if i < len(a.Args) {
		return probe.Fetch{Base: probe.Register, Reg: a.Args[i]}
	}
	return probe.Fetch{Base: probe.Register, Reg: a.SP, Loads: []int64{int64(4 + 4*i)}}
}

// probesOf probes the loader, _exit, and the functions that the test programs have for it.
func (s *session) probesOf(b *symbolize.Binary) []*probe.Probe {
	if probes, ok := s.probes[b]; ok {
		return probes
	}
	var probes []*probe.Probe
	add := func(name string, p probe.Probe) {
		if symbol, ok := b.Lookup(name); ok {
			p.Addr = symbol.Addr
			probes = append(probes, &p)
		}
	}
	rDebug, _ := b.Lookup("_r_debug")
	global, _ := b.Lookup("global")
	first, second := argument(b.Arch(), 0), argument(b.Arch(), 1)
	chain := second
	chain.Loads, chain.Add = append(slices.Clone(chain.Loads), 0, 0), 1
	add("_dl_debug_state", probe.Probe{Kind: probe.Loader, Stack: true, Fetch: []probe.Fetch{{Base: probe.Bias, Add: int64(rDebug.Addr)}}})
	add("_exit", probe.Probe{Kind: probe.ExitNow, Stack: true})
	add("mark", probe.Probe{Kind: marked, Stack: s.stacks, Save: 2, Saving: second, Fetch: []probe.Fetch{
		first, second, {Base: probe.Saved, Slot: 2}, {Base: probe.ThreadPointer},
	}})
	add("describe", probe.Probe{Kind: described, Text: &first, Fetch: []probe.Fetch{chain, {Base: probe.Bias, Loads: []int64{int64(global.Addr)}}}})
	add("describe", probe.Probe{Kind: described, Guard: 2, Fetch: []probe.Fetch{{Add: 99}}})
	add("enrol", probe.Probe{Kind: probe.HandlerRegister})
	s.probes[b] = probes
	return probes
}

func (s *session) load(pid int, path string, bias func(*symbolize.Binary) uint64) *symbolize.Binary {
	b, err := s.cache.Open("", path)
	if err != nil {
		return nil // The vDSO has no file.
	}
	m := mapping{b, bias(b)}
	s.modules[pid][m.bias+b.Dynamic()] = m
	for _, refusal := range s.Place(pid, b, m.bias, s.probesOf(b)) {
		s.Errorf("%s: %v", path, refusal.Err)
	}
	return b
}

func (s *session) loadProgram(pid int) {
	const atBase, atEntry = 7, 9
	s.modules[pid] = map[uint64]mapping{}
	aux := func(b *symbolize.Binary, key uint64) uint64 {
		raw, _ := os.ReadFile(fmt.Sprintf("/proc/%d/auxv", pid))
		size := b.Arch().WordSize
		word := func(b []byte) uint64 { return *view[uint64](append(slices.Clone(b[:size]), 0, 0, 0, 0)) }
		for pair := range slices.Chunk(raw, 2*size) {
			if word(pair) == key {
				return word(pair[size:])
			}
		}
		return 0
	}
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	if program := s.load(pid, path, func(b *symbolize.Binary) uint64 { return aux(b, atEntry) - b.Entry() }); program != nil {
		s.load(pid, program.Interp(), func(b *symbolize.Binary) uint64 { return aux(b, atBase) })
	}
}

func (s *session) relist(pid int, list []backend.Library) (fresh []string) {
	gone := maps.Clone(s.modules[pid])
	for _, lib := range list {
		delete(gone, lib.Dynamic)
		if lib.Path != "" {
			fresh = append(fresh, filepath.Base(lib.Path))
		}
		if _, known := s.modules[pid][lib.Dynamic]; !known && lib.Path != "" {
			if b := s.load(pid, lib.Path, func(*symbolize.Binary) uint64 { return lib.Bias }); b != nil && string(b.Head()) != string(lib.Head) {
				s.Errorf("the head of %s is not that of its file", lib.Path)
			}
		}
	}
	for dynamic, m := range gone {
		delete(s.modules[pid], dynamic)
		s.Forget(pid, m.binary, m.bias)
	}
	return fresh
}

// sink keeps the Sink's methods apart from those of the back end.
type sink struct{ *session }

func (s sink) Exec(at backend.At, _ int) {
	s.note(call{what: "exec", At: at})
	s.loadProgram(at.PID)
}

func (s sink) Join(at, parent backend.At) {
	s.loadProgram(at.PID)
	s.note(call{what: "join", At: at, arg: parent.TID})
}

func (s sink) Fork(at backend.At, child int) {
	s.modules[child] = maps.Clone(s.modules[at.PID])
	s.note(call{what: "fork", At: at, arg: child})
}

func (s sink) ProcessExit(at backend.At, status unix.WaitStatus) {
	s.note(call{what: "end", At: at, arg: int(status)})
}

func (s sink) ThreadStart(at backend.At, child int, tp uint64) {
	s.note(call{what: "start", At: at, arg: child, tp: tp})
	s.clock[child], s.stateSince[child] = at.Time, at.Time
}

func (s sink) ThreadName(at backend.At, name string) { s.note(call{what: "name", At: at, text: name}) }

func (s sink) ThreadExit(at backend.At, killed bool) {
	s.note(call{what: map[bool]string{false: "exit", true: "killed"}[killed], At: at})
}

func (s sink) State(at backend.At, state trace.State, futex uint64) {
	s.note(call{what: "state", At: at, arg: int(state), values: probe.Values{futex}})
	s.stateSince[at.TID] = at.Time
}

func (s sink) Totals(at backend.At, spent [4]time.Duration, now trace.State) {
	if since, sum := s.stateSince[at.TID], spent[0]+spent[1]+spent[2]+spent[3]; since != 0 && int64(sum) != at.Time-since {
		s.Errorf("totals of %v stand for %d ns", spent, at.Time-since)
	}
	s.note(call{what: "totals", At: at, arg: int(now), values: probe.Values{uint64(spent[0]), uint64(spent[1]), uint64(spent[2])}})
	s.stateSince[at.TID] = at.Time
}

func (s sink) Hit(hit *backend.Hit) time.Duration {
	c := call{At: hit.At, values: hit.Values, text: hit.Text, tp: hit.TP}
	switch hit.Probe.Kind {
	case probe.Loader:
		if hit.Loader.State != 0 {
			return 0
		}
		c.what, c.text = "loader", fmt.Sprint(s.relist(hit.PID, hit.Loader.Libraries))
		if hit.Memory != nil {
			c.arg = 1
		}
	case marked:
		if m, ok := space(s.modules[hit.PID]).mappingAt(hit.Bias + hit.Probe.Addr); ok && s.once {
			s.Remove(hit.PID, m.binary, m.bias, []*probe.Probe{hit.Probe})
		}
		s.stalled.Store(true)
		s.gate.Lock()
		defer s.gate.Unlock()
		if c.what = "mark"; hit.Stack != nil && hit.Values[0] < 2 {
			c.stacks = map[int][]string{hit.TID: s.functions(hit.PID, hit.Regs, hit.Stack)}
		}
	case probe.HandlerRegister:
		for _, m := range s.modules[hit.PID] {
			if symbol, ok := m.binary.Lookup("enrolled"); ok {
				s.Place(hit.PID, m.binary, m.bias, []*probe.Probe{{Kind: probe.HandlerCall, Addr: symbol.Addr}})
			}
		}
		c.what = "enrol"
	case probe.HandlerCall:
		c.what = "enrolled"
	case described:
		c.what = "describe"
	default:
		c.what = "_exit"
	}
	s.note(c)
	return 0
}

func (s sink) Capture(capture *backend.Capture) {
	c := call{what: "capture", At: capture.At, capture: *capture, stacks: map[int][]string{}}
	for _, t := range capture.Threads {
		c.stacks[t.TID] = s.functions(capture.PID, t.Regs, t.Stack)
	}
	if capture.Memory != nil {
		sp, _ := capture.Threads[0].Regs.Get(s.archOf(capture.PID).SP)
		if _, err := capture.Memory.ReadAt(make([]byte, 4), int64(sp)); err != nil {
			s.Errorf("the memory of a capture: %v", err)
		}
	}
	s.note(c)
}

func (s sink) Gap(at backend.At, kind trace.GapKind, _ int64, lost int, text string) {
	s.note(call{what: "gap", At: backend.At{Time: at.Time, PID: at.PID}, gap: kind, arg: lost, text: text})
}

func (sink) Signal(*backend.Signal) {}

func (sink) Note(string, bool) {}

func (s *session) archOf(pid int) *arch.Arch {
	for _, m := range s.modules[pid] {
		return m.binary.Arch()
	}
	return arch.AMD64
}

// space finds the modules of a process for the unwinder.
type space map[uint64]mapping

func (s space) mappingAt(pc uint64) (mapping, bool) {
	for _, m := range s {
		if lo, hi := m.binary.Extent(); pc >= m.bias+lo && pc < m.bias+hi {
			return m, true
		}
	}
	return mapping{}, false
}

func (s space) Find(pc uint64) (unwind.Module, bool) {
	m, ok := s.mappingAt(pc)
	if !ok {
		return unwind.Module{}, false
	}
	return unwind.Module{Table: m.binary.Table(), Bias: m.bias, Code: m.binary.Code}, true
}

// functions unwinds a stack and names its frames. One that reaches the thread's start ends with "start".
func (s *session) functions(pid int, regs arch.Regs, stack io.ReaderAt) (names []string) {
	frames, complete := unwind.Walk(s.archOf(pid), regs, stack, space(s.modules[pid]), nil)
	for _, frame := range frames {
		if m, ok := space(s.modules[pid]).mappingAt(frame.PC); ok {
			symbol, _ := m.binary.Function(frame.PC - m.bias)
			names = append(names, symbol.Name)
		}
	}
	if complete {
		names = append(names, "start")
	}
	return names
}
