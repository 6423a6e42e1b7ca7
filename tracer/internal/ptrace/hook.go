package ptrace

import (
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"golang.org/x/sys/unix"
)

// maxLooks is how many calls of clone and of syscall are looked at. Some programs make them for each thread or lock.
const maxLooks = 64

// wants reports whether a hook is to be placed. A sanitizer's mark comes before libc's hooks.
func (p *process) wants(hook *probe.Probe) bool {
	if p == nil {
		return false
	}
	p.sanitizer = p.sanitizer || hook.Kind == probe.HookSanitizer
	return hook.Kind != probe.HookSanitizer && (hook.Kind != probe.HookExit || p.sanitizer)
}

// hooked serves a hook. It returns the process that has to be let go, if any, and why.
func (b *Backend) hooked(t *thread, s *site, hit *backend.Hit) (*process, string) {
	p, args := t.process(), hit.Values[:]
	kind := hit.Probe.Kind
	if kind == probe.HookClone || kind == probe.HookSyscall {
		s.looks++
		if s.looks == maxLooks {
			b.Remove(p.PID, s.mapping.binary, s.mapping.bias, []*probe.Probe{hit.Probe})
		}
	}
	if kind == probe.HookSyscall && t.Regs() != nil && t.Regs().IsPtrace(args[0]) {
		kind, args = probe.HookPtrace, args[1:]
	}
	var cloneFlags uint64
	switch kind {
	case probe.HookSigaction:
		b.atSigaction(t, unix.Signal(int32(args[0])), args[1])
	case probe.HookExit, probe.HookLeakCheck:
		t.WatchClones()
	case probe.HookPtrace:
		return b.process(tracee.Wanted(t.TID, args[0], args[1])), backend.ForDebugger
	case probe.HookClone:
		cloneFlags = args[2]
	case probe.HookSyscall:
		if t.Regs() != nil && t.Regs().IsClone(args[0]) {
			cloneFlags = args[1]
		}
	}
	if cloneFlags&unix.CLONE_UNTRACED != 0 {
		return p, "as it makes a child with CLONE_UNTRACED, which would die of a breakpoint"
	}
	return nil, ""
}
