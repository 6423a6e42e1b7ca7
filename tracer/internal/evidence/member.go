package evidence

import (
	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/trace"
)

// typeWords are parts of the names of the types that each kind of wait is made on.
var typeWords = map[trace.WaitKind][]string{
	trace.WaitMutex:     {"mutex", "mtx"},
	trace.WaitRWLock:    {"rwlock", "shared_mutex", "shared_timed_mutex"},
	trace.WaitCondition: {"cond", "cnd"},
	trace.WaitSemaphore: {"sem"},
	trace.WaitBarrier:   {"barrier"},
}

// members emits a name for each address in a struct that it is shown, once.
type members struct {
	*collector
	named map[uint64]bool
}

// ofVariables names those of the addresses that lie in global variables.
func (m *members) ofVariables(t *Thread, addrs []uint64) {
	for _, addr := range addrs {
		if m.Mapped(addr) && !m.named[addr] {
			m.Space.NameMember(m.add(t, addr))
		}
	}
}

// ofWait names what a thread waits on. The heap has no types, so there it goes by the calls that led to the wait: one
// of them passed a pointer plus an offset, and the debug information says what its function's pointers point to.
func (m *members) ofWait(t *Thread, path []*scope) {
	const maxWrappers = 6
	w := t.Event.Wait
	m.ofVariables(t, []uint64{w.On.Addr})
	if m.named[w.On.Addr] || typeWords[w.Kind] == nil {
		return
	}
	member := m.add(t, w.On.Addr)
	for _, s := range path[:min(len(path), maxWrappers)] {
		if s.site.Call == nil {
			continue
		}
		// The lock is the second argument of a guard's constructor, whose first is on the stack.
		passed := s.site.Args[0]
		if passed.Base == disasm.Stack && passed.Loads == 0 {
			passed = s.site.Args[1]
		}
		addr := m.address(t, s, passed)
		const largestLock = 64
		if passed.Known() && !passed.Vague && (addr == 0 || w.On.Addr-addr < largestLock) {
			m.Space.NamePointedMember(member, s.site.PC, lastOffset(passed), typeWords[w.Kind])
		}
	}
}

// ofFlag names the word at addr, which a function tests and knows as from.
func (m *members) ofFlag(t *Thread, s *scope, from disasm.Value, addr uint64) {
	m.ofVariables(t, []uint64{addr})
	if !m.named[addr] {
		member := m.add(t, addr)
		// In unoptimised code the loop is in a template of the library, and only its caller knows the struct.
		for depth := 0; s != nil && depth < 2; s, depth = s.caller, depth+1 {
			m.Space.NamePointedMember(member, s.site.PC, lastOffset(from), []string{"bool", "atomic", "int"})
		}
	}
}

func (m *members) add(t *Thread, addr uint64) *trace.Member {
	member := &trace.Member{At: t.Event.At, Addr: addr}
	m.named[addr] = true
	m.emit(member)
	return member
}

// lastOffset returns what was added to the last pointer on the way to a value.
func lastOffset(v disasm.Value) uint64 {
	if v.Loads > 0 {
		return uint64(v.Then[v.Loads-1])
	}
	return uint64(v.Offset)
}
