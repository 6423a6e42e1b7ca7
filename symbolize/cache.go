// Package symbolize names the code and data of ELF files: functions, inlined
// frames, source lines and variables. It is internal to ortrace and may change
// in any release.
//
// Every address is a link-time virtual address of the file. Every method is
// safe for concurrent use and reads only what it needs. Damage to a file costs
// the answers that depend on the damaged part.
package symbolize

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/ortrace/ortrace/symbolize/internal/elfimage"
)

// ErrNotELF reports a file of another format, such as a script.
var ErrNotELF = elfimage.ErrNotELF

const (
	headSize = 1024
	// Files up to these sizes are copied when opened, so that they keep their
	// names when overwritten in place. Package managers replace files by
	// renaming, which an open file survives, so theirs are rarely worth the time.
	copyPackagedUpTo = 64 << 10
	copyUpTo         = 4 << 20
)

// Options configures a Cache.
type Options struct {
	// Debuginfod lists the URLs of servers to ask for debug files. With none, no connection is made.
	Debuginfod []string
	// Progress, if set, receives one line for each download and for each server that is given up on.
	Progress func(string)
}

// Cache opens each file once and owns the descriptors.
type Cache struct {
	options Options

	mu       sync.Mutex
	binaries map[version][]*Binary
	files    []*os.File
}

// version tells apart the contents that one inode has had. The head holds the
// build id, and covers copies that keep the time or land in the same clock tick.
type version struct {
	size, modified int64
	head           [headSize]byte
}

// NewCache returns an empty cache.
func NewCache(options Options) *Cache {
	return &Cache{options: options, binaries: map[version][]*Binary{}}
}

// Close releases every file. Binaries then answer from what they have already read.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, file := range c.files {
		file.Close()
	}
	c.files = nil
	clear(c.binaries)
}

// Open returns the binary at path under root, which is empty or like
// /proc/PID/root. Debug files are looked for under root and on the host. The
// error wraps ErrNotELF for a file of another format.
func (c *Cache) Open(root, path string) (*Binary, error) {
	file, err := openIn(root, path)
	if err != nil {
		return nil, err
	}
	return c.adopt(root, path, file)
}

// OpenAs is Open with the bytes taken from another file, such as /proc/PID/exe.
func (c *Cache) OpenAs(root, path, file string) (*Binary, error) {
	f, err := openFile(file)
	if err != nil {
		return nil, err
	}
	return c.adopt(root, path, f)
}

// openFile does not wait for a writer when name is a FIFO.
func openFile(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (c *Cache) adopt(root, path string, file *os.File) (*Binary, error) {
	b, err := c.binaryFor(root, path, file)
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if b.file != file {
		file.Close()
	}
	return b, nil
}

func (c *Cache) binaryFor(root, path string, file *os.File) (*Binary, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	key := version{size: info.Size(), modified: info.ModTime().UnixNano()}
	_, _ = file.ReadAt(key.head[:], 0) // A short or unreadable file is refused below.

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.binaries[key] {
		if os.SameFile(b.info, info) {
			return b, nil
		}
	}
	limit := int64(copyUpTo)
	if strings.HasPrefix(path, "/usr/") || strings.HasPrefix(path, "/lib") || strings.HasPrefix(path, "/bin/") {
		limit = copyPackagedUpTo
	}
	image, err := elfimage.Open(file, info, info.Size() <= limit)
	if err != nil {
		return nil, err
	}
	b, err := newBinary(cmp.Or(path, file.Name()), image)
	if err != nil {
		return nil, err
	}
	b.cache, b.root, b.file, b.info = c, root, file, info
	c.binaries[key] = append(c.binaries[key], b)
	c.files = append(c.files, file)
	return b, nil
}
