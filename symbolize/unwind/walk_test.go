//go:build linux

package unwind_test

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/unwind"
)

type mapping struct {
	start, end uint64
	binary     *symbolize.Binary
	module     unwind.Module
}

// stopped is a child that has faulted, printed its registers and is waiting.
type stopped struct {
	arch     *arch.Arch
	regs     arch.Regs
	mem      *os.File
	mappings []mapping
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func stop(tb testing.TB, program string, args ...string) *stopped {
	tb.Helper()
	cmd := exec.Command(program, args...)
	must(cmd.StdinPipe())
	out := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		tb.Fatalf("%s did not stop: %v", cmd, err)
	}
	proc := fmt.Sprintf("/proc/%d/", cmd.Process.Pid)
	p := &stopped{mem: must(os.Open(proc + "mem"))}
	for i, text := range strings.Fields(line) {
		p.regs.Set(arch.Reg(i), must(strconv.ParseUint(text, 16, 64)))
	}
	cache := symbolize.NewCache(symbolize.Options{})
	tb.Cleanup(func() { cache.Close(); p.mem.Close() })
	for line := range strings.Lines(string(must(os.ReadFile(proc + "maps")))) {
		var start, end, offset uint64
		var skip, path string
		if _, err := fmt.Sscanf(line, "%x-%x %s %x %s %s %s", &start, &end, &skip, &offset, &skip, &skip, &path); err != nil || offset != 0 {
			continue
		}
		b, err := cache.Open(proc+"root", path)
		if path == "[vdso]" {
			b, err = symbolize.Parse(path, must(io.ReadAll(io.NewSectionReader(p.mem, int64(start), int64(end-start)))))
		}
		if err == nil {
			lo, hi := b.Extent()
			p.arch = b.Arch()
			p.mappings = append(p.mappings, mapping{start, start + hi - lo, b, unwind.Module{Table: b.Table(), Bias: start - lo, Code: b.Code}})
		}
	}
	return p
}

func (p *stopped) at(pc uint64) *mapping {
	for i := range p.mappings {
		if m := &p.mappings[i]; m.start <= pc && pc < m.end {
			return m
		}
	}
	return nil
}

func (p *stopped) Find(pc uint64) (unwind.Module, bool) {
	if m := p.at(pc); m != nil {
		return m.module, true
	}
	return unwind.Module{}, false
}

// stack spells the walk out: "?" has no name, "!" is in no module, "~" marks a
// guess, and "." ends a complete stack.
func (p *stopped) stack(mem io.ReaderAt) string {
	frames, complete := unwind.Walk(p.arch, p.regs, mem, p, nil)
	var text string
	for _, f := range frames {
		name := "!"
		if !f.Exact {
			f.PC--
		}
		if m := p.at(f.PC); m != nil {
			name = m.binary.Name(f.PC - m.module.Bias)
		}
		if f.Guessed {
			text += "~"
		}
		text += cmp.Or(name, "?") + " "
	}
	if complete {
		text += "."
	}
	return text
}

// stackCopy is the top of a stack, as a probe would copy it.
type stackCopy struct {
	start int64
	data  []byte
}

func (p *stopped) copyStack(size int) *stackCopy {
	sp, _ := p.regs.Get(p.arch.SP)
	data := make([]byte, size)
	n, _ := p.mem.ReadAt(data, int64(sp))
	return &stackCopy{int64(sp), data[:n]}
}

func (s *stackCopy) ReadAt(p []byte, addr int64) (int, error) {
	if addr < s.start || addr+int64(len(p)) > s.start+int64(len(s.data)) {
		return 0, io.EOF
	}
	return copy(p, s.data[addr-s.start:]), nil
}

func TestRealStacks(t *testing.T) {
	// "..." stands for frames of libc.
	stacks := map[string]string{
		"main":   "leaf middle main ..._start .",
		"thread": "leaf middle worker ....",
		"key":    "leaf middle destructor ....",
		"signal": "leaf middle on_signal ...interrupted main ..._start .",
		"stale":  "! call_stale main ..._start .",
		"vdso":   "...read_clock main ..._start .",
		"sort":   "leaf middle compare ...sort main ..._start .",
		"align":  "leaf realigned call_realigned main ..._start .",
		"jit":    "leaf middle ! call_jit main ..._start .",
		"exit":   "leaf middle ...exit quit main ..._start .",
		"abort":  "...abort give_up main ..._start .",
		"deep":   "leaf " + strings.Repeat("recurse ", unwind.MaxDepth-1),
	}
	for _, c := range []struct {
		command string
		guesses bool
	}{
		{"cc", false}, {"cc -O0", false}, {"cc -m32", false}, {"cc -static", false}, {"cc -m32 -static", false}, {"clang", false},
		{"cc -fno-asynchronous-unwind-tables", false},
		{"cc -fno-asynchronous-unwind-tables -g0", true},
		{"cc -m32 -fno-asynchronous-unwind-tables -g0", true},
		{"musl-gcc", true}, {"musl-gcc -O0", true}, {"musl-gcc -static", true},
	} {
		t.Run(c.command, func(t *testing.T) {
			t.Parallel()
			words, is32 := strings.Fields(c.command), strings.Contains(c.command, "-m32")
			if is32 {
				fixture.NeedM32(t)
			}
			program := fixture.BuildWith(t, words[0], "../testdata/stacks.c", words[1:]...)
			for kind, want := range stacks {
				if kind == "jit" && is32 {
					continue
				}
				p := stop(t, program, kind)
				got := p.stack(p.mem)
				checked := got
				// On arm64 the vDSO has no table. musl keeps frame records there, and reaches main's caller by jumps alone.
				linked := p.arch.Link != arch.NoReg
				if linked && words[0] == "musl-gcc" {
					want = strings.Replace(want, "_start ", "", 1)
				}
				if c.guesses || linked && kind == "vdso" {
					checked = strings.ReplaceAll(got, "~", "")
				}
				pattern := strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, `([\w?]+ ){1,6}`)
				if !regexp.MustCompile("^" + pattern + "$").MatchString(checked) {
					t.Errorf("%s: stack = %s\nwant %s", kind, got, want)
				}
				if kind == "exit" && c.guesses && !linked && checked == got {
					t.Errorf("no frame is marked as guessed in %s", got)
				}
			}
		})
	}
}

func TestGoStacks(t *testing.T) {
	t.Setenv("CGO_ENABLED", "1")
	for _, flags := range [][]string{{"-ldflags="}, {"-ldflags=-s", "-buildmode=pie"}} {
		program := filepath.Join(t.TempDir(), "gostack")
		fixture.Run(t, fixture.Need(t, "go"), append(append([]string{"build", "-buildvcs=false", "-o", program}, flags...), "../testdata/gostack")...)
		p := stop(t, program)
		const want = " runtime.asmcgocall runtime.cgocall main._Cfunc_leaf main.inner main.main runtime.main runtime.goexit ."
		if got := p.stack(p.mem); !strings.HasSuffix(got, want) {
			t.Errorf("%s: stack = %s\nwant ...%s", flags, got, want)
		}
		frames, _ := unwind.Walk(p.arch, p.regs, p.mem, p, nil)
		pc := frames[max(len(frames)-4, 0)].PC - 1
		m := p.at(pc)
		if got := m.binary.Frames(pc - m.module.Bias); len(got) != 1 || filepath.Base(got[0].File) != "main.go" || got[0].Line != 16 {
			t.Errorf("%s: main.inner is at %v, want main.go:16", flags, got)
		}
	}
}

func TestPartOfAStackGivesAPrefix(t *testing.T) {
	p := stop(t, fixture.Build(t, "../testdata/stacks.c"), "signal")
	whole := p.stack(p.mem)
	for size := 0; size < 1024; size += 8 {
		if got := p.stack(p.copyStack(size)); !strings.HasPrefix(whole, got) || got == whole {
			t.Fatalf("with %d bytes: %s\nwant a part of %s", size, got, whole)
		}
	}
	if got := p.stack(p.copyStack(1 << 16)); got != whole {
		t.Errorf("with all the bytes: %s\nwant %s", got, whole)
	}
}

func TestWalkAllocatesNothing(t *testing.T) {
	p := stop(t, fixture.Build(t, "../testdata/stacks.c"), "signal")
	stack := p.copyStack(1 << 16)
	var frames []unwind.Frame
	if n := testing.AllocsPerRun(100, func() { frames, _ = unwind.Walk(p.arch, p.regs, stack, p, frames) }); n != 0 {
		t.Errorf("%v allocations for %d frames", n, len(frames))
	}
}

func BenchmarkWalk(b *testing.B) {
	p := stop(b, fixture.Build(b, "../testdata/stacks.c"), "exit")
	stack := p.copyStack(8192)
	frames, _ := unwind.Walk(p.arch, p.regs, stack, p, nil)
	b.ReportAllocs()
	for b.Loop() {
		frames, _ = unwind.Walk(p.arch, p.regs, stack, p, frames)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(frames)), "ns/frame")
}
