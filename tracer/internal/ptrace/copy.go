package ptrace

import (
	"strings"

	"github.com/ortrace/ortrace/tracer/internal/tracee"
)

// room is the unused end of a code segment's last page. Copies of instructions
// go there because a new mapping would move every later one, and could catch the
// very call into an unloaded library that the trace is meant to show.
type room struct {
	mapping   mapping
	next, end uint64
	// lasting marks the program, libc and the loader, which are never unmapped and can host the copies of others.
	lasting bool
}

func roomsOf(m mapping) (rooms []room) {
	lasting := m.binary.Interp() != "" && (m.binary.Soname() == "" || strings.HasPrefix(m.binary.Soname(), "libc.so")) ||
		strings.HasPrefix(m.binary.Soname(), "ld-")
	segments := m.binary.Segments()
	for i, s := range segments {
		unit := uint64(len(breakpoint))
		next := (s.Addr + s.Size + unit - 1) / unit * unit
		end := (next + pageSize - 1) &^ (pageSize - 1)
		if s.Exec && !s.Write && (i+1 == len(segments) || segments[i+1].Addr >= end) {
			rooms = append(rooms, room{m, m.bias + next, m.bias + end, lasting})
		}
	}
	return rooms
}

// makeCopy writes the site's instruction, and a jump back, where there is room.
func (c *code) makeCopy(s *site, memory *tracee.Memory) bool {
	for _, own := range []bool{true, false} {
		for i := range c.rooms {
			r := &c.rooms[i]
			if own && r.mapping != s.mapping || !own && !r.lasting {
				continue
			}
			text, ok := s.instruction.moved(s.addr, r.next)
			if !ok || r.next+uint64(len(text)) > r.end {
				continue
			}
			covered := make([]byte, len(text))
			if _, err := memory.ReadAt(covered, int64(r.next)); err != nil {
				continue
			}
			if _, err := memory.WriteAt(text, int64(r.next)); err != nil {
				continue
			}
			s.copy, s.covered, c.copies[r.next] = r.next, covered, s
			r.next += uint64(len(text))
			return true
		}
	}
	return false
}

// original translates an address in a copy, and reports whether the instruction there is yet to run.
func (c *code) original(pc uint64) (addr uint64, before, ok bool) {
	if s := c.copies[pc]; s != nil {
		return s.addr, true, true
	}
	for length := 1; length <= maxInstruction; length++ {
		if s := c.copies[pc-uint64(length)]; s != nil && len(s.instruction.text) == length {
			return s.addr + uint64(length), false, true
		}
	}
	return pc, false, false
}

// leaveCopy moves a stopped thread that is in a copy to the same point in the
// real code, so that no signal frame or core dump ever refers to a copy.
func (c *code) leaveCopy(t *thread) {
	regs := t.Regs()
	if regs == nil {
		return
	}
	if addr, before, ok := c.original(regs.PC()); ok {
		regs.SetPC(addr)
		t.Changed()
		if before {
			t.expectReplay()
		}
	}
}

func (t *thread) expectReplay() {
	if regs := t.Regs(); regs != nil {
		t.replays = append(t.replays[max(0, len(t.replays)-maxReplays+1):], replay{regs.PC(), regs.SP()})
	}
}

// eraseCopies is for a process with no thread in a copy.
func (c *code) eraseCopies(memory *tracee.Memory) {
	for addr, s := range c.copies {
		if s.mapping.present(memory) {
			_, _ = memory.WriteAt(s.covered, int64(addr)) // What stays is never run.
		}
	}
}

// pass takes a thread past the instruction under a breakpoint. Again reports
// that a signal came between last time, as a fast timer might do for ever.
func (b *Backend) pass(t *thread, s *site, again bool) {
	p := t.process()
	if s.instruction == nil {
		text := make([]byte, maxInstruction)
		n, _ := p.Memory().ReadAt(text, int64(s.addr))
		copy(text, s.first)
		s.instruction = decode(text[:max(n, len(s.first))], t.Regs().Arch())
	}
	switch {
	case s.instruction.emulate(t, s.addr):
		t.Changed()
	case s.instruction.way == displace && (s.copy != 0 || b.copied(p, s)):
		t.Regs().SetPC(s.copy)
		t.Changed()
		if again {
			t.step()
		}
	default:
		b.stepInPlace(t, s)
	}
}

func (b *Backend) copied(p *process, s *site) bool {
	b.edit(p.code)
	return p.code.makeCopy(s, p.Memory())
}

// stepInPlace is the slow way, for an instruction that faults, is unknown or has
// no room: the breakpoint is lifted for one step, while nobody else can pass.
func (b *Backend) stepInPlace(t *thread, s *site) {
	p := t.process()
	for _, q := range b.processes() {
		if q.code == p.code {
			q.Freeze()
		}
	}
	if _, err := p.Memory().WriteAt(s.first, int64(s.addr)); err != nil {
		return
	}
	stepped := t.step()
	_, _ = p.Memory().WriteAt(breakpoint, int64(s.addr)) // It has just been written.
	if regs := t.Regs(); !stepped && regs != nil && regs.PC() == s.addr {
		t.expectReplay()
	}
}
