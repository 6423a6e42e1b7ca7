package ptrace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
)

// code is what has been changed in one address space, which a vfork child shares.
type code struct {
	sites    map[uint64]*site
	mappings map[mapping]bool
	// rooms are where instructions can be copied to, and copies finds a site by its copy's address.
	rooms  []room
	copies map[uint64]*site
	// forgotten holds the sites of the latest mapping to go, which a child may still have.
	forgotten []*site
	// edited is the Backend's count of edits after the latest one here.
	edited int
	// disarmed reports that the breakpoints were taken out. A thread may still report one.
	disarmed bool
}

type mapping struct {
	binary *symbolize.Binary
	bias   uint64
}

// site is one breakpoint.
type site struct {
	addr    uint64
	mapping mapping
	// first is what the breakpoint replaces, and length that of the whole instruction, or 0 if unknown.
	first  []byte
	length int
	probes []*probe.Probe
	// looks counts the hits of a hook that is watched only for a while.
	looks int
	// lifted reports that the breakpoint is gone. The site stays, as a thread may yet report it.
	lifted bool
	// instruction is read at the first hit, when the loader has relocated it.
	instruction *instruction
	// copy is where it runs, and covered is what was there before.
	copy    uint64
	covered []byte
}

func newCode() *code {
	return &code{sites: map[uint64]*site{}, mappings: map[mapping]bool{}, copies: map[uint64]*site{}}
}

func (b *Backend) edit(c *code) {
	b.edits++
	c.edited = b.edits
}

// Method implements backend.Placer.
func (b *Backend) Method() probe.Method { return probe.Breakpoint }

// Place implements backend.Placer.
func (b *Backend) Place(pid int, binary *symbolize.Binary, bias uint64, probes []*probe.Probe) (refused []backend.Refusal) {
	p, m := b.process(pid), mapping{binary, bias}
	for _, pr := range probes {
		if pr.Kind.IsHook() && !p.wants(pr) {
			continue
		}
		s, err := b.site(p, m, pr.Addr)
		if err != nil {
			refused = append(refused, backend.Refusal{Probe: pr, Err: err})
		} else if !slices.Contains(s.probes, pr) {
			s.probes = append(slices.Clip(s.probes), pr)
		}
	}
	if p != nil && !p.code.mappings[m] {
		p.code.mappings[m] = true
		p.code.rooms = append(p.code.rooms, roomsOf(m)...)
	}
	return refused
}

// site returns the breakpoint at an address of a file, and sets it if it is new.
func (b *Backend) site(p *process, m mapping, offset uint64) (*site, error) {
	if p == nil || p.code.disarmed {
		return nil, errors.New("the process can no longer be probed")
	}
	addr := m.bias + offset
	if s := p.code.sites[addr]; s != nil && !s.lifted {
		return s, nil
	}
	text := m.binary.Code(offset, maxInstruction)
	if len(text) == 0 {
		return nil, fmt.Errorf("%#x is not in the code", offset)
	}
	in := decode(text, m.binary.Arch())
	first := make([]byte, len(breakpoint))
	switch _, err := p.Memory().ReadAt(first, int64(addr)); {
	case err != nil:
		return nil, fmt.Errorf("the code at %#x cannot be read: %w", offset, err)
	case !bytes.HasPrefix(text, first) || in.way == refuse:
		return nil, fmt.Errorf("the instruction at %#x is a trap or a system call, or differs from the file", offset)
	}
	if _, err := p.Memory().WriteAt(breakpoint, int64(addr)); err != nil {
		return nil, fmt.Errorf("the code at %#x cannot be written: %w", offset, err)
	}
	b.edit(p.code)
	s := cmp.Or(p.code.sites[addr], &site{addr: addr, mapping: m, first: first, length: len(in.text)})
	p.code.sites[addr], s.lifted = s, false
	return s, nil
}

// Remove implements backend.Placer.
func (b *Backend) Remove(pid int, _ *symbolize.Binary, bias uint64, probes []*probe.Probe) {
	p := b.process(pid)
	if p == nil {
		return
	}
	for _, pr := range probes {
		s := p.code.sites[bias+pr.Addr]
		if s == nil {
			continue
		}
		// The list is shared with forked children, and with a hit that is being served.
		s.probes = slices.DeleteFunc(slices.Clone(s.probes), func(other *probe.Probe) bool { return other == pr })
		if len(s.probes) == 0 && s.remove(p.Memory()) == nil {
			s.lifted = true
			b.edit(p.code)
		}
	}
}

// Forget implements backend.Placer.
func (b *Backend) Forget(pid int, binary *symbolize.Binary, bias uint64) {
	p := b.process(pid)
	if p == nil {
		return
	}
	c, m := p.code, mapping{binary, bias}
	if !c.mappings[m] {
		return
	}
	b.edit(c)
	delete(c.mappings, m)
	c.rooms = slices.DeleteFunc(c.rooms, func(r room) bool { return r.mapping == m })
	c.forgotten = nil
	for addr, s := range c.sites {
		if s.mapping == m {
			c.forgotten = append(c.forgotten, s)
			delete(c.sites, addr)
			delete(c.copies, s.copy)
		}
	}
}

// fork returns the code of a child. Its memory was copied at some moment since
// the forking thread last stopped, so it may lack the edits made for other threads after that.
func (c *code) fork(memory *tracee.Memory, edits int) *code {
	child := newCode()
	child.mappings, child.rooms, child.disarmed = maps.Clone(c.mappings), slices.Clone(c.rooms), c.disarmed
	stale := c.edited > edits
	for addr, s := range c.sites {
		s := new(*s)
		child.sites[addr] = s
		if stale {
			s.copy = 0
			if s.lifted || c.disarmed {
				_ = s.remove(memory)
			} else if s.holds(memory, s.first) {
				_, _ = memory.WriteAt(breakpoint, int64(addr)) // A child that was killed needs none.
			}
		}
		if s.copy != 0 {
			child.copies[s.copy] = s
		}
	}
	if stale {
		for _, s := range c.forgotten {
			if c.sites[s.addr] == nil {
				_ = s.remove(memory)
			}
		}
	}
	return child
}

// armed reports whether the site's breakpoint is in place.
func (c *code) armed(s *site) bool { return c.sites[s.addr] == s && !s.lifted && !c.disarmed }

// holds reports whether the site's binary is still mapped, with the given bytes at the site.
func (s *site) holds(memory *tracee.Memory, first []byte) bool {
	got := make([]byte, len(first))
	if _, err := memory.ReadAt(got, int64(s.addr)); err != nil || !bytes.Equal(got, first) {
		return false
	}
	return s.mapping.present(memory)
}

// present reports whether the binary is still there: dlclose unmaps before the loader tells.
func (m mapping) present(memory *tracee.Memory) bool {
	const header = 64
	lo, _ := m.binary.Extent()
	want, got := m.binary.Head(), make([]byte, header)
	_, err := memory.ReadAt(got, int64(m.bias+lo&^(pageSize-1)))
	return err == nil && bytes.HasPrefix(want, got)
}

func (s *site) remove(memory *tracee.Memory) error {
	if !s.holds(memory, breakpoint) {
		return nil
	}
	_, err := memory.WriteAt(s.first, int64(s.addr))
	return err
}

// pages returns the pages that have breakpoints.
func (c *code) pages() []uint64 {
	pages := map[uint64]bool{}
	for addr := range c.sites {
		pages[addr&^(pageSize-1)] = true
	}
	return slices.Collect(maps.Keys(pages))
}

// disarm takes every breakpoint out, which is safe while threads run.
func (c *code) disarm(memory *tracee.Memory) (err error) {
	c.disarmed = true
	for _, s := range c.sites {
		// A write fails without cause for alarm if the process has just been killed.
		if failed := s.remove(memory); failed != nil && s.holds(memory, breakpoint) {
			err = failed
		}
	}
	return err
}
