package addrspace

import "github.com/ortrace/ortrace/tracer/trace"

// NameMember fills in the name of a member of a global variable, later.
func (s *Space) NameMember(m *trace.Member) {
	if im := s.Loaded(m.Addr); im != nil && im.Binary != nil && !im.Module.System {
		s.later(func() { m.Name = im.Binary.Member(m.Addr - im.Module.Bias) })
	}
}

// NamePointedMember fills in the name of a member that the code at pc reaches at an offset from
// a pointer, later, unless it has one by then. The name of the member's type has one of the words.
func (s *Space) NamePointedMember(m *trace.Member, pc, offset uint64, words []string) {
	im := s.Loaded(pc)
	if im == nil || im.Binary == nil {
		return
	}
	s.later(func() {
		if m.Name == "" {
			m.Name = im.Binary.PointedMember(pc-im.Module.Bias, offset, words...)
		}
	})
}
