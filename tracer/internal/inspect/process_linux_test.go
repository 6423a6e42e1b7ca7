package inspect

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/internal/libcs"
	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/arch"
)

// idle is the running program, with the numbers that it printed.
type idle struct {
	*Process
	pid   int
	facts map[string]uint64
	main  Image
}

func start(t *testing.T, program string) *idle {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program)
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = input.Close(), cmd.Wait() })
	p := &idle{pid: cmd.Process.Pid, facts: map[string]uint64{}}
	for lines := bufio.NewReader(output); p.facts["ready"] == 0; {
		var name string
		var value uint64
		if _, err := fmt.Fscanln(lines, &name, &value); err != nil {
			t.Fatal(err)
		}
		p.facts[name] = value
	}
	mem, err := os.Open(fmt.Sprintf("/proc/%d/mem", p.pid))
	if err != nil {
		t.Fatal(err)
	}
	cache := symbolize.NewCache(symbolize.Options{})
	t.Cleanup(func() { cache.Close(); mem.Close() })
	var images []Image
	for line := range strings.Lines(p.proc(t, "maps")) {
		var start, end, offset uint64
		var mode, device, inode, path string
		if n, _ := fmt.Sscanf(line, "%x-%x %s %x %s %s %s", &start, &end, &mode, &offset, &device, &inode, &path); n < 7 || offset != 0 {
			continue
		}
		if b, err := cache.Open("", path); err == nil && !slices.ContainsFunc(images, func(im Image) bool { return im.Binary == b }) {
			lo, _ := b.Extent()
			if images = append(images, Image{Binary: b, Bias: start - lo}); path == cmd.Path {
				p.main = images[len(images)-1]
			}
		}
	}
	p.Process = New(mem, p.main.Binary.Arch(), images)
	return p
}

func (p *idle) proc(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.pid, file))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// futex waits for a thread to block on a futex, and returns its address.
func (p *idle) futex(t *testing.T, thread string) uint64 {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var call int
		var addr uint64
		_, _ = fmt.Sscanf(p.proc(t, fmt.Sprintf("task/%d/syscall", p.facts[thread])), "%d 0x%x", &call, &addr)
		if p.arch.Syscalls[call] == "futex" {
			return addr
		}
	}
	t.Fatalf("the %s never blocked", thread)
	return 0
}

func check(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestLiveProcess(t *testing.T) {
	libcs.Each(t, func(t *testing.T, libc libcs.Libc) {
		t.Parallel()
		p := start(t, libc.Build(t, "testdata/idle.c"))
		p.checkThreads(t)
		p.checkDestructors(t)
		p.checkLocks(t, libc)
		p.checkLoader(t, libc)
		if got := p.AbortMessage(); !libc.Musl && !strings.HasSuffix(got, "Assertion `sum == 42' failed.") {
			t.Errorf("the abort message is %q", got)
		}
	})
}

func TestPointerGuardInAVariable(t *testing.T) {
	if !arch.Host().TLSBelow {
		t.Skip("the guard is always in a variable here")
	}
	p := start(t, fixture.Build(t, "testdata/moved_guard.c", "-static"))
	handlers := p.Handlers()
	if !slices.ContainsFunc(handlers, func(h Handler) bool { return h.Function == p.facts["handler"] }) {
		t.Errorf("the handlers are %#x, want one at %#x", handlers, p.facts["handler"])
	}
}

func (p *idle) checkThreads(t *testing.T) {
	t.Helper()
	f, detached := p.facts, map[uint64]bool{}
	for _, thread := range p.Threads() {
		if detached[uint64(thread.TID)] = thread.Detached; thread.Handle == f["owner"] {
			check(t, "the owner", thread, Thread{Handle: f["owner"], TP: p.pointerOf(f["owner"]), Routine: f["own"], Arg: f["objects"], TID: int(f["owner_tid"])})
		}
	}
	check(t, "the threads", detached, map[uint64]bool{
		uint64(p.pid): false, f["owner_tid"]: false, f["mutex_waiter"]: false, f["reader"]: false, f["joiner"]: false, f["sleeper"]: true,
	})
	handle, ok := p.ThreadAt(p.futex(t, "joiner"))
	check(t, "the joiner's target", []any{handle, ok}, []any{f["owner"], true})
	_, ok = p.ThreadAt(f["semaphore"])
	check(t, "a semaphore is a thread", ok, false)
}

func (p *idle) checkDestructors(t *testing.T) {
	t.Helper()
	f, keys := p.facts, p.Keys()
	tp := p.pointerOf(f["owner"])
	check(t, "the last keys", keys[max(len(keys), 2)-2:], []Key{{int(f["plain"]), 0}, {int(f["key"]), f["destroy"]}})
	check(t, "the values", []uint64{p.KeyValue(tp, int(f["key"])), p.KeyValue(tp, 0)}, []uint64{f["objects"], 0})

	calls := func(handlers []Handler) (all [][2]uint64) {
		for _, h := range handlers {
			if h.Function == f["handler"] || h.Function == f["destroy"] {
				all = append(all, [2]uint64{h.Function, h.Object})
			}
		}
		return all
	}
	want := [][2]uint64{{f["handler"], 0}}
	for i := range uint64(40) {
		want = append(want, [2]uint64{f["destroy"], f["objects"] + i})
	}
	check(t, "the handlers", calls(p.Handlers()), want)
	check(t, "the thread_local destructors", calls(p.TLSDestructors(tp)), append([][2]uint64(nil), want[1:1+f["locals"]]...))
}

func (p *idle) checkLocks(t *testing.T, libc libcs.Libc) {
	t.Helper()
	owner := func(futex uint64) uint64 {
		tid, _ := p.MutexOwner(futex)
		return uint64(tid)
	}
	mutex := p.futex(t, "mutex_waiter")
	check(t, "the mutex's owner", owner(mutex), p.facts["owner_tid"])
	check(t, "a semaphore's owner", owner(p.facts["semaphore"]), uint64(0))
	check(t, "the mutex is the loader's", p.LoaderLock(mutex), false)
	if !libc.Musl && p.facts["minor"] >= 25 {
		check(t, "the writer", owner(p.futex(t, "reader")), p.facts["owner_tid"])
	}
}

func (p *idle) checkLoader(t *testing.T, libc libcs.Libc) {
	t.Helper()
	var linkMap uint64
	if !libc.Static {
		loader, err := Loader(p.from, p.main.Binary.Arch(), p.RDebug(), Listing{})
		if err != nil {
			t.Fatal(err)
		}
		listed := map[uint64]uint64{}
		for _, library := range loader.Libraries {
			listed[library.Dynamic] = library.Bias
		}
		for _, image := range p.images {
			check(t, "the bias of "+image.Binary.Path(), listed[image.Bias+image.Binary.Dynamic()], image.Bias)
		}
		linkMap = loader.Libraries[0].LinkMap
	}
	local, _ := p.main.Binary.Lookup("local")
	base, _ := p.TLSBlock(p.pointerOf(p.facts["owner"]), linkMap)
	check(t, "the thread-local variable", base+local.Addr, p.facts["local"])
}
