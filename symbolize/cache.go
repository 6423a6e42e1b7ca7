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
	"slices"
	"strings"
	"sync"
	"syscall"
	"weak"

	"github.com/ortrace/ortrace/symbolize/internal/debuginfod"
	"github.com/ortrace/ortrace/symbolize/internal/elfimage"
)

const (
	headSize = 1024
	// Files up to these sizes are copied when opened, so that they keep their
	// names when overwritten in place. Package managers replace files by
	// renaming, which an open file survives, so theirs are rarely worth the time.
	copyPackagedUpTo = 64 << 10
	copyUpTo         = 4 << 20
	// keepRecent is the number of binaries that stay open although nobody uses them.
	keepRecent = 16
)

// Options configures a Cache.
type Options struct {
	// Debuginfod lists the URLs of servers to ask for debug files. With none, no connection is made.
	Debuginfod []string
	// Progress, if set, receives one line for each download and for each server that is given up on.
	Progress func(string)
}

// Cache opens each file once and owns the descriptors. A test suite runs thousands
// of programs, so a binary that is neither in use nor recent is left to Trim, or else to the collector.
type Cache struct {
	debuginfod *debuginfod.Client

	mu       sync.Mutex
	binaries map[version][]weak.Pointer[Binary]
	recent   []*Binary // the latest last
	files    []weak.Pointer[os.File]
	roots    []heldRoot
}

type heldRoot struct {
	path string
	info os.FileInfo
	dir  *os.File
}

// version tells apart the contents that one inode has had. The head holds the
// build id, and covers copies that keep the time or land in the same clock tick.
type version struct {
	size, modified int64
	head           [headSize]byte
}

// NewCache returns an empty cache.
func NewCache(options Options) *Cache {
	return &Cache{debuginfod: debuginfod.New(options.Debuginfod, options.Progress), binaries: map[version][]weak.Pointer[Binary]{}}
}

// Close releases every file. Binaries then answer from what they have already read.
func (c *Cache) Close() {
	c.debuginfod.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, file := range c.files {
		file.Value().Close() // A nil file has been closed by the collector.
	}
	c.files, c.roots, c.recent = nil, nil, nil
	clear(c.binaries)
}

// Open returns the binary at path under root, which is empty or like
// /proc/PID/root. Debug files are looked for under root and on the host.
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
	for _, known := range c.binaries[key] {
		if b := known.Value(); b != nil && os.SameFile(b.info, info) {
			c.touch(b)
			return b, nil
		}
	}
	image, err := elfimage.Open(file, info, worthCopying(path, info))
	if err != nil {
		return nil, err
	}
	b, err := newBinary(cmp.Or(path, file.Name()), image)
	if err != nil {
		return nil, err
	}
	b.cache, b.roots, b.file, b.info = c, c.debugRoots(root), file, info
	c.binaries[key] = append(c.binaries[key], weak.Make(b))
	c.files = append(c.files, weak.Make(file))
	c.touch(b)
	return b, nil
}

// Trim forgets the binaries that are not needed, and that are either deleted or not recent. It closes the
// files that have been read whole. If others are left, it returns a function that closes those.
func (c *Cache) Trim(needed func(*Binary) bool) (finish func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var unread []*os.File
	roots := map[string]bool{}
	for key, known := range c.binaries {
		c.binaries[key] = slices.DeleteFunc(known, func(pointer weak.Pointer[Binary]) bool {
			b := pointer.Value()
			if b == nil {
				return true
			}
			if needed(b) || slices.Contains(c.recent, b) && !isDeleted(b.file) {
				for _, root := range b.roots {
					roots[root] = true
				}
				return false
			}
			c.recent = slices.DeleteFunc(c.recent, func(other *Binary) bool { return other == b })
			if b.image.Whole() {
				b.file.Close()
			} else {
				unread = append(unread, b.file)
			}
			return true
		})
		if len(c.binaries[key]) == 0 {
			delete(c.binaries, key)
		}
	}
	c.roots = slices.DeleteFunc(c.roots, func(held heldRoot) bool {
		if !roots[held.path] {
			unread = append(unread, held.dir) // A debug file may yet be looked for there.
		}
		return !roots[held.path]
	})
	c.files = slices.DeleteFunc(c.files, func(file weak.Pointer[os.File]) bool { return file.Value() == nil })
	if unread == nil {
		return nil
	}
	return func() {
		for _, file := range unread {
			file.Close()
		}
	}
}

// touch makes b the most recent binary. The caller holds the lock.
func (c *Cache) touch(b *Binary) {
	c.recent = append(slices.DeleteFunc(c.recent, func(other *Binary) bool { return other == b }), b)
	c.recent = slices.Delete(c.recent, 0, max(len(c.recent)-keepRecent, 0))
}

func worthCopying(path string, info os.FileInfo) bool {
	if strings.HasPrefix(path, "/usr/") || strings.HasPrefix(path, "/lib") || strings.HasPrefix(path, "/bin/") {
		return info.Size() <= copyPackagedUpTo
	}
	return info.Size() <= copyUpTo
}

// debugRoots returns root and then the host's. Debug files are opened late, when
// /proc/PID/root may be gone with its process, so a foreign root is held open.
// The caller holds the lock.
func (c *Cache) debugRoots(root string) []string {
	if root == "" {
		return []string{""}
	}
	info, err := os.Stat(root)
	if host, _ := os.Stat("/"); err != nil || os.SameFile(info, host) {
		return []string{root, ""}
	}
	i := slices.IndexFunc(c.roots, func(held heldRoot) bool { return os.SameFile(held.info, info) })
	if i < 0 {
		dir, err := os.Open(root)
		if err != nil {
			return []string{root, ""}
		}
		i = len(c.roots)
		c.roots = append(c.roots, heldRoot{fmt.Sprintf("/proc/self/fd/%d", dir.Fd()), info, dir})
		c.files = append(c.files, weak.Make(dir))
	}
	return []string{root, c.roots[i].path, ""}
}

// keep has Close close a file that a binary reads from.
func (c *Cache) keep(file *os.File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.files = append(c.files, weak.Make(file))
}
