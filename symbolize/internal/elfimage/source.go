package elfimage

import (
	"os"
	"sync"
)

const blockSize = 16 << 10

// source holds the bytes of a file. They are read on demand and never mapped:
// a mapping raises SIGBUS once the file is truncated, and changes under its
// reader when the file is overwritten.
type source struct {
	size   uint64
	memory []byte // the whole file, when file is nil
	file   *os.File
	opened os.FileInfo

	mu     sync.RWMutex
	blocks map[uint64][]byte
}

// Size returns the length of the file.
func (s *source) Size() uint64 { return s.size }

// Read returns up to n bytes at an offset in the file, which the caller must
// not change. Bytes that the file no longer holds are missing, never wrong.
func (s *source) Read(offset, n uint64) []byte {
	if offset >= s.size {
		return nil
	}
	n = min(n, s.size-offset)
	if s.file == nil {
		return s.memory[offset : offset+n : offset+n]
	}
	if n > blockSize {
		return s.fetch(offset, n)
	}
	skip := offset % blockSize
	first := s.block(offset - skip)
	if first == nil {
		return nil
	}
	if skip+n <= blockSize {
		return first[skip : skip+n : skip+n]
	}
	second := s.block(offset - skip + blockSize)
	if second == nil {
		return nil
	}
	return append(append(make([]byte, 0, n), first[skip:]...), second[:skip+n-blockSize]...)
}

func (s *source) block(offset uint64) []byte {
	s.mu.RLock()
	data := s.blocks[offset]
	s.mu.RUnlock()
	if data == nil {
		data = s.fetch(offset, min(blockSize, s.size-offset))
		s.mu.Lock()
		s.blocks[offset] = data
		s.mu.Unlock()
	}
	return data
}

func (s *source) fetch(offset, n uint64) []byte {
	data := make([]byte, n)
	if _, err := s.file.ReadAt(data, int64(offset)); err != nil {
		return nil
	}
	// The kernel updates the time before it changes any byte, so checking after the read leaves no window.
	if now, err := s.file.Stat(); err != nil || now.Size() != s.opened.Size() || !now.ModTime().Equal(s.opened.ModTime()) {
		return nil
	}
	return data
}

// Whole reports whether all of the file is in memory.
func (s *source) Whole() bool { return s.file == nil }
