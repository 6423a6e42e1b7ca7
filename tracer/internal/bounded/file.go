//go:build linux

// Package bounded keeps a trace file within a size, for a recording that lasts for days.
//
// Events are appended as to any trace. When the file is full, it is read back and a pruned copy takes its
// name. So at every moment that name leads to an ordinary trace, and whoever is reading the old file reads on.
package bounded

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/ortrace/ortrace/tracer/trace"
)

const (
	// MinSize leaves room for the state of a small program, and for the rounding of two files to disk blocks.
	MinSize = 250_000
	// maxSize is the most that is used of any limit. Events wait in memory while a file is pruned, which
	// must not take so long that the program has to wait too.
	maxSize = 20_000_000
)

// The shares of the limit, in sixteenths. A full file and its copy are on disk together for a moment.
const (
	fullShare = 10
	copyShare = 5
	aimShare  = 4
)

// File is a trace file that stays within a size.
type File struct {
	limit int64
	*generation
}

// generation is one file, from one pruning to the next.
type generation struct {
	writer *trace.Writer
	file   *os.File
	// size is what the file holds, of room. The blocks that do not fit wait in excess.
	size, room int64
	excess     []byte
}

func newGeneration() *generation {
	g := new(generation)
	g.writer = trace.NewWriter(blocks{g})
	return g
}

// blocks is where a generation's writer writes.
type blocks struct{ *generation }

func (b blocks) Write(block []byte) (int, error) {
	if len(b.excess) > 0 || b.size+int64(len(block)) > b.room {
		b.excess = append(b.excess, block...)
		return len(block), nil
	}
	n, err := b.file.Write(block)
	b.size += int64(n)
	return n, err
}

func (g *generation) content() io.Reader {
	return io.MultiReader(io.NewSectionReader(g.file, 0, g.size), bytes.NewReader(g.excess))
}

// New starts a trace under the name of a regular file, which it replaces. It leaves that file open.
func New(file *os.File, limit int64) (*File, error) {
	if limit < MinSize {
		return nil, fmt.Errorf("a size limit has to be at least %d bytes, not %d", MinSize, limit)
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || !isLinked(file) {
		return nil, errors.New("a trace with a size limit needs a regular file with a name")
	}
	f := &File{limit: min(limit, maxSize)}
	return f, f.install(newGeneration(), file)
}

func (f *File) share(sixteenths int64) int64 { return f.limit * sixteenths / 16 }

// Write adds an event, as [trace.Writer.Write] does.
func (f *File) Write(event trace.Event) error {
	if err := f.writer.Write(event); err != nil || len(f.excess) == 0 {
		return err
	}
	return f.Flush()
}

// Flush puts the events so far on disk, and makes room for them if it has to.
func (f *File) Flush() error {
	if err := f.writer.Flush(); err != nil || len(f.excess) == 0 {
		return err
	}
	defer debug.FreeOSMemory()
	next, err := f.pruned()
	if err != nil {
		return err
	}
	old := f.file
	if err := f.install(next, old); err != nil {
		return err
	}
	return old.Close()
}

// Close finishes the trace.
func (f *File) Close() error {
	err := f.Flush()
	if err == nil {
		f.room = f.limit // The mark of the end takes a few bytes.
		err = f.writer.Close()
	}
	return errors.Join(err, f.file.Close())
}

// pruned returns the next generation, with all that it has in its excess.
func (f *File) pruned() (next *generation, err error) {
	// This process may be a ptracer, whose death would be the program's too.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a bug in ortrace ended the recording, please report it: %v", cause)
		}
	}()
	ranks, err := rank(f.content(), findingsOf(f.content()))
	if err != nil {
		return nil, err
	}
	// The size of a copy shows only once it is written, so each try corrects the guess of the one before.
	events, size := ranks.len(), f.size+int64(len(f.excess))
	for events > 0 {
		events = ranks.fewer(events, float64(f.share(aimShare))/float64(size))
		reader, err := f.writer.Reread(f.content())
		if err != nil {
			return nil, err
		}
		next = newGeneration()
		if err := ranks.copy(next.writer, reader, events); err != nil {
			return nil, err
		}
		size = int64(len(next.excess))
		if size <= f.share(copyShare) {
			break
		}
	}
	return next, nil
}

// install puts a generation on disk, in the place of the old file.
func (f *File) install(next *generation, old *os.File) (err error) {
	path := pathOf(old)
	// The name is always the same, so that copies cannot pile up however often ortrace is killed.
	draft := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".next")
	_ = os.Remove(draft)
	if next.file, err = os.OpenFile(draft, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	if err = next.fill(old); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		next.file.Close()
		_ = os.Remove(draft)
		return err
	}
	next.room, f.generation = f.share(fullShare), next
	// A file that was renamed just then has kept its new name. A hidden one is how NFS and FUSE delete an open file.
	if moved := pathOf(old); moved != path && !strings.HasPrefix(filepath.Base(moved), ".") {
		return os.Rename(path, moved)
	}
	return nil
}

// fill writes what a generation starts with, and gives it the owner and the mode of the one before.
func (g *generation) fill(old *os.File) error {
	if info, err := old.Stat(); err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		// Some file systems have neither.
		_ = g.file.Chown(int(owner.Uid), int(owner.Gid))
		_ = g.file.Chmod(info.Mode().Perm())
	}
	n, err := g.file.Write(g.excess)
	g.size, g.excess = int64(n), nil
	return err
}

// pathOf returns the name that an open file has now, or the last that it had.
func pathOf(file *os.File) string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", file.Fd()))
	return strings.TrimSuffix(path, " (deleted)")
}

func isLinked(file *os.File) bool {
	opened, _ := file.Stat()
	named, err := os.Stat(pathOf(file))
	return err == nil && os.SameFile(opened, named)
}
