package probe

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize"
)

// Hooks are the probes that a back end serves for its own sake, so that it misses no child and harms
// no program. The recorder hands them over with the others, and never hears of them. The values
// of each are the first arguments of its function.
const (
	// HookSpawn is a function that makes a process or runs a program.
	HookSpawn Kind = 0xf0 + iota
	// HookSigaction is sigaction.
	HookSigaction
	// HookClone is clone, and HookSyscall is syscall. Either may make a child that cannot be traced.
	HookClone
	HookSyscall
	// HookPtrace is ptrace.
	HookPtrace
	// HookSanitizer has no place. It marks a binary that has a sanitizer's runtime or needs one.
	HookSanitizer
	// HookLeakCheck is a function that checks for leaks on request. HookExit is exit, which leads to the usual check.
	HookLeakCheck
	HookExit
)

// IsHook reports whether a probe of this kind belongs to the back end.
func (k Kind) IsHook() bool { return k >= HookSpawn }

type hook struct {
	kind      Kind
	only      Method
	arguments int
	names     []string
}

var (
	libcHooks = []hook{
		{HookSpawn, Uprobe, 0, []string{
			"fork", "vfork", "posix_spawn", "posix_spawnp", "pidfd_spawn", "pidfd_spawnp", "execve", "fexecve",
		}},
		{HookSigaction, Breakpoint, 2, []string{"sigaction"}},
		{HookClone, Breakpoint, 3, []string{"clone"}},
		{HookSyscall, Breakpoint, 3, []string{"syscall"}},
		{HookPtrace, AnyMethod, 2, []string{"ptrace"}},
		{HookExit, AnyMethod, 0, []string{"exit"}},
	}
	sanitizerHooks = []hook{
		{HookLeakCheck, AnyMethod, 0, []string{"__lsan_do_leak_check", "__lsan_do_recoverable_leak_check"}},
	}
)

// WithHooks adds the hooks of a binary to its Set, and returns that.
func WithHooks(b *symbolize.Binary, set *Set) *Set {
	var hooks []hook
	// Only a libc ends processes.
	if slices.ContainsFunc(set.Probes, func(p *Probe) bool { return p.Kind == ExitNow }) {
		hooks = append(hooks, libcHooks...)
	}
	if Sanitizer(b) {
		set.Probes = append(set.Probes, &Probe{Kind: HookSanitizer})
		hooks = append(hooks, sanitizerHooks...)
	}
	for _, h := range hooks {
		for _, name := range h.names {
			if symbol, ok := b.Lookup(name); ok && symbol.Kind == symbolize.Func {
				set.Probes = append(set.Probes, h.at(b, symbol.Addr))
			}
		}
	}
	return set
}

func (h hook) at(b *symbolize.Binary, addr uint64) *Probe {
	a, p := b.Arch(), &Probe{Kind: h.kind, Addr: addr, Only: h.only, Hold: true}
	for i := range h.arguments {
		argument := Fetch{Base: Register, Reg: a.SP, Loads: []int64{a.Pushed() + a.StackArg(i)}}
		if i < len(a.Args) {
			argument = Fetch{Base: Register, Reg: a.Args[i]}
		}
		p.Fetch = append(p.Fetch, argument)
	}
	return p
}
