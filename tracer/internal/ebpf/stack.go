package ebpf

import (
	"io"
	"slices"
)

// stack is the copied top of a thread's stack, read by address.
type stack struct {
	start uint64
	bytes []byte
	// rest, if set, is the memory of a process that is held, for what the copy lacks.
	rest io.ReaderAt
}

func (s *stack) add(addr uint64, chunk []byte) {
	if len(s.bytes) == 0 {
		s.start = addr
	}
	s.bytes = append(s.bytes, chunk...)
}

func (s *stack) clone() *stack { return &stack{start: s.start, bytes: slices.Clone(s.bytes)} }

// ReadAt implements io.ReaderAt.
func (s *stack) ReadAt(b []byte, addr int64) (n int, err error) {
	if offset := uint64(addr) - s.start; offset < uint64(len(s.bytes)) {
		n = copy(b, s.bytes[offset:])
	}
	switch {
	case n == len(b):
		return n, nil
	case s.rest == nil:
		return n, io.EOF
	}
	more, err := s.rest.ReadAt(b[n:], addr+int64(n))
	return n + more, err
}
