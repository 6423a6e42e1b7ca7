package ptrace

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ortrace/ortrace/tracer/internal/backend"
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

// letGo stops tracing a process that cannot be traced unharmed. Last, if set, runs just before its threads do.
func (b *Backend) letGo(p *process, reason string, last func()) {
	if p.released {
		return
	}
	p.released = true
	now := clock()
	b.sink.Gap(backend.At{Time: now, PID: p.PID}, trace.GapProbe, now, 0, fmt.Sprintf("process %d was let go %s", p.PID, reason))
	b.release(p, last)
	// The end of a command that was launched still shows.
	if p.PID != b.root || b.attached {
		b.dropProcess(p)
	}
	// A vfork child has taken its parent's breakpoints with it.
	for _, q := range b.processes() {
		if q.code == p.code {
			b.letGo(q, "with a process that shared its memory", nil)
		}
	}
}

func (b *Backend) release(p *process, last func()) {
	p.Release(func() {
		if err := b.restore(p); err != nil {
			b.note("%v", err)
		}
		if last != nil {
			last()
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
	b.release(p, nil)
	for _, held := range threads {
		if t, ok := held.Data.(*thread); ok {
			b.endThread(t, true)
		}
	}
	b.endProcess(p, unix.WaitStatus(signal))
}

// keepPrivileges is for an Exec stop. The kernel withholds a program's privileges if an ordinary user traces it,
// so such a program is let go and executed again, before its first instruction.
func (b *Backend) keepPrivileges(t *thread) {
	if !lacksPrivileges(t.TID) {
		return
	}
	b.letGo(t.process(), "so that it has the privileges of its file; `sudo ortrace run --user` traces it", func() {
		if err := t.ExecAgain(programPath(t.TID)); err != nil {
			b.note("process %d runs without the privileges of its file: %v", t.TID, err)
		}
	})
}

func lacksPrivileges(pid int) bool {
	const setgid = unix.S_ISGID | unix.S_IXGRP
	var file unix.Stat_t
	exe := procPath(pid, "exe")
	if unix.Stat(exe, &file) != nil {
		return false
	}
	capabilities, _ := unix.Getxattr(exe, "security.capability", nil)
	if file.Mode&unix.S_ISUID == 0 && file.Mode&setgid != setgid && capabilities <= 0 {
		return false
	}
	status, err := tracee.ReadStatus(pid)
	if err != nil || status.NoNewPrivs || tracee.MayTraceAnyone() {
		return false
	}
	lacksUser := file.Mode&unix.S_ISUID != 0 && status.UIDs[1] != int(file.Uid)
	lacksGroup := file.Mode&setgid == setgid && status.GID != int(file.Gid)
	return lacksUser || lacksGroup || capabilities > 0 && status.UIDs[1] != 0
}

// disarmUnreadable is for the child of an undumpable process, whose breakpoints could not be served.
func (b *Backend) disarmUnreadable(child *thread, now int64) {
	p := child.process()
	p.code.disarmed = true
	if err := child.DropPages(p.code.pages()); err != nil {
		b.note("the breakpoints could not be taken out of process %d: %v", p.PID, err)
	}
	b.sink.Gap(child.at(now), trace.GapProbe, now, 0,
		fmt.Sprintf("process %d has no probes until its next exec, as it is undumpable and its memory is closed", p.PID))
}
