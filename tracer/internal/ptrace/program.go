package ptrace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// This file is about the programs that ptrace would break.

func procPath(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

func procStrings(pid int, name string) []string {
	text, _ := os.ReadFile(procPath(pid, name))
	if len(text) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
}

func environment(pid int) []string { return procStrings(pid, "environ") }

type fileID struct {
	device, inode uint64
	changed       unix.Timespec
}

func (b *Backend) isSanitizer(pid int, env []string) bool {
	if slices.ContainsFunc(env, func(v string) bool {
		return strings.HasPrefix(v, "LD_PRELOAD=") && (strings.Contains(v, "asan") || strings.Contains(v, "lsan"))
	}) {
		return true
	}
	var stat unix.Stat_t
	if unix.Stat(procPath(pid, "exe"), &stat) != nil {
		return false
	}
	id := fileID{stat.Dev, stat.Ino, stat.Ctim}
	is, known := b.sanitizers[id]
	if !known {
		cache := symbolize.NewCache(symbolize.Options{})
		defer cache.Close()
		binary, err := cache.Open("", procPath(pid, "exe"))
		is = err == nil && probe.Sanitizer(binary)
		b.sanitizers[id] = is
	}
	return is
}

// stopLeakCheck has a sanitizer program start over with leak checking off, and
// reports whether it does. LeakSanitizer stops the program's threads with ptrace,
// and fails the run if it cannot. It reads its options from the environment that
// the kernel recorded, which only another execve can change.
func (b *Backend) stopLeakCheck(t *tracee.Thread) bool {
	const variable, off = "LSAN_OPTIONS=", "detect_leaks=0"
	env := environment(t.TID)
	if !b.isSanitizer(t.TID, env) {
		return false
	}
	b.note("leak checking was turned off in sanitizer programs, as it cannot work under ptrace")
	switch i := slices.IndexFunc(env, func(v string) bool { return strings.HasPrefix(v, variable) }); {
	case i < 0:
		env = append(env, variable+off)
	case strings.HasSuffix(env[i], off):
		return false
	default:
		env[i] += ":" + off
	}
	if err := t.Reexec(programPath(t.TID), env); err != nil {
		b.note("a sanitizer program may fail for being traced: set %s%s (%v)", variable, off, err)
		return false
	}
	return true
}

// programPath returns a name by which a process can execute its own file. The
// process is named after it, so the one that it was started by is best.
func programPath(pid int) string {
	exe, _ := os.Stat(procPath(pid, "exe"))
	link, _ := os.Readlink(procPath(pid, "exe"))
	args := procStrings(pid, "cmdline")
	for _, path := range append(args[:min(len(args), 1)], link) {
		from := "cwd/"
		if filepath.IsAbs(path) {
			from = "root"
		}
		if file, err := os.Stat(procPath(pid, from+path)); err == nil && os.SameFile(file, exe) {
			return path
		}
	}
	return "/proc/self/exe"
}

// leave lets go of a sanitizer program that was attached to, before its leak check.
func (b *Backend) leave(t *thread) {
	p := t.process()
	p.checksLeaks = false
	b.capture(p, backend.Capture{Reason: trace.CaptureRequest})
	now := clock()
	b.sink.Gap(t.at(now), trace.GapProbe, now, 0, "a sanitizer program was let go as it began to exit, because its leak check fails under ptrace")
	b.release(p)
	b.dropProcess(p)
}

func (b *Backend) release(p *process) {
	p.Release(func() {
		if err := b.restore(p); err != nil {
			b.note("%v", err)
		}
	})
}

// letInitDie is for a fatal fault. The kernel spares the first process of a pid
// namespace for as long as it is traced, so that it would fault again for ever.
func (b *Backend) letInitDie(t *thread) {
	if status, _ := tracee.ReadStatus(t.TID); !status.Init {
		return
	}
	p, signal := t.process(), t.Signal()
	threads := p.Threads()
	b.release(p)
	for _, held := range threads {
		if t, ok := held.Data.(*thread); ok {
			b.endThread(t, true)
		}
	}
	b.endProcess(p, unix.WaitStatus(signal))
}

func (b *Backend) noteSetuid(pid int) {
	var stat unix.Stat_t
	if unix.Stat(procPath(pid, "exe"), &stat) != nil || stat.Mode&unix.S_ISUID == 0 {
		return
	}
	if status, err := tracee.ReadStatus(pid); err == nil && status.UIDs[1] != int(stat.Uid) {
		b.note("the setuid program %q ran without its privileges, as it does under any debugger of an ordinary user", status.Name)
	}
}

const undumpableGap = "the probes were taken out of a process that made itself undumpable and forked, as they could not be served in its child"

// atFork keeps breakpoints from a child whose memory would be closed to the tracer.
func (b *Backend) atFork(t *thread) {
	file, err := os.OpenFile(procPath(t.TID, "mem"), os.O_RDWR, 0)
	if err == nil {
		_ = file.Close()
		return
	}
	p, now := t.process(), clock()
	if err := p.code.disarm(p.Memory()); err != nil {
		b.note("a breakpoint could not be taken out of process %d: %v", p.PID, err)
	}
	b.sink.Gap(t.at(now), trace.GapProbe, now, 0, undumpableGap)
}
