package elfimage

import (
	"bufio"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

// maxInflated bounds the memory that one compressed section can claim.
const maxInflated = 4 << 30

// Section is a section with its content. The methods of a nil Section return nothing.
type Section struct {
	elf.SectionHeader
	image *Image

	mu       sync.Mutex
	started  bool
	inflater io.Reader // nil at the end of the stream
	data     []byte    // all of a plain section, or what is inflated so far
}

func (m *Image) parseSections(offset, count, namesIndex uint64) (sections []*Section) {
	if offset == 0 {
		return nil
	}
	w := m.WordSize
	for c := (cursor.Cursor{Data: m.Read(offset, count*uint64(16+6*w))}); c.More(); {
		s := &Section{image: m}
		// Size holds the name's offset until the table of names is known.
		s.Size, s.Type, s.Flags = c.Uint(4), elf.SectionType(c.Uint(4)), elf.SectionFlag(c.Uint(w))
		s.Addr, s.Offset, s.FileSize = c.Uint(w), c.Uint(w), c.Uint(w)
		s.Link, s.Info, s.Addralign, s.Entsize = uint32(c.Uint(4)), uint32(c.Uint(4)), c.Uint(w), c.Uint(w)
		sections = append(sections, s)
	}
	var names []byte
	if namesIndex < uint64(len(sections)) {
		names = sections[namesIndex].Data()
	}
	for _, s := range sections {
		s.Name, s.Size = string(cursor.String(names, s.Size)), s.FileSize
	}
	return sections
}

// Section returns the section of that name if the file has its content, or nil.
func (m *Image) Section(name string) *Section {
	old := strings.Replace(name, ".debug_", ".zdebug_", 1)
	for _, s := range m.Sections() {
		if (s.Name == name || s.Name == old) && s.Type != elf.SHT_NOBITS {
			return s
		}
	}
	return nil
}

func (s *Section) compressed() bool {
	return s.Flags&elf.SHF_COMPRESSED != 0 || strings.HasPrefix(s.Name, ".zdebug_")
}

// Data returns the whole content, and keeps it for the next call.
func (s *Section) Data() []byte {
	if s == nil || s.Type == elf.SHT_NOBITS {
		return nil
	}
	if s.compressed() {
		return s.Read(0, math.MaxUint64)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.data == nil {
		s.data = s.image.Read(s.Offset, s.FileSize)
	}
	return s.data
}

// Read returns up to n bytes of the content. A compressed section is inflated only as far as needed.
func (s *Section) Read(offset, n uint64) []byte {
	if s == nil {
		return nil
	}
	if !s.compressed() {
		if offset >= s.FileSize {
			return nil
		}
		return s.image.Read(s.Offset+offset, min(n, s.FileSize-offset))
	}
	if offset > maxInflated {
		return nil
	}
	end := offset + min(n, maxInflated-offset)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inflate(end)
	end = min(end, uint64(len(s.data)))
	return s.data[min(offset, end):end:end]
}

func (s *Section) inflate(end uint64) {
	const step = 32 << 10
	if !s.started {
		s.started = true
		var size uint64
		s.inflater, size = s.newInflater()
		// The stated size may be damaged, so it is believed only up to a plausible ratio.
		s.data = make([]byte, 0, min(size, 16*min(s.FileSize, s.image.size))+step)
	}
	for s.inflater != nil && uint64(len(s.data)) < end {
		s.data = slices.Grow(s.data, step)
		n, err := s.inflater.Read(s.data[len(s.data) : len(s.data)+step])
		s.data = s.data[:len(s.data)+n]
		if err == io.EOF {
			s.inflater = nil
		} else if err != nil {
			s.inflater, s.data = nil, nil
		}
	}
}

func (s *Section) newInflater() (inflater io.Reader, size uint64) {
	w := s.image.WordSize
	c := cursor.Cursor{Data: s.image.Read(s.Offset, 24)}
	method := elf.COMPRESS_ZLIB
	if bytes.HasPrefix(c.Data, []byte("ZLIB")) {
		if header := c.Bytes(12); header != nil {
			size = binary.BigEndian.Uint64(header[4:])
		}
	} else {
		method, size = elf.CompressionType(uint32(c.Uint(w))), c.Uint(w)
		c.Uint(w) // ch_addralign
	}
	stream := bufio.NewReaderSize(io.NewSectionReader(s.image, int64(s.Offset)+int64(c.Pos), int64(s.FileSize)-int64(c.Pos)), 4*blockSize)
	var err error
	switch method {
	case elf.COMPRESS_ZLIB:
		inflater, err = zlib.NewReader(stream)
	case elf.COMPRESS_ZSTD:
		// With a concurrency of one the decoder starts no goroutine and needs no Close.
		inflater, err = zstd.NewReader(stream, zstd.WithDecoderConcurrency(1))
	}
	if err != nil {
		return nil, 0
	}
	return inflater, size
}

// ReadAt implements io.ReaderAt over the whole file.
func (m *Image) ReadAt(p []byte, offset int64) (int, error) {
	n := copy(p, m.Read(uint64(offset), uint64(len(p))))
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}
