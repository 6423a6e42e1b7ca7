//go:build amd64 || arm64

package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
)

// outFile is a file being written. Until keep gives it its name it is a hidden
// neighbour, so that a run that never starts does not cost an earlier trace.
type outFile struct {
	*os.File
	// stream is set when the destination is a pipe, a device or a descriptor. Then File is a nameless copy.
	stream *os.File
	// path is set once the file has been kept.
	path string
	// replaced reports that other files take its name, as under --max-size.
	replaced bool
}

func createOutFile(path string) (*outFile, error) {
	out, err := openOutFile(path)
	if err != nil {
		var errno syscall.Errno
		if errors.As(err, &errno) {
			err = errno
		}
		return nil, fmt.Errorf("cannot write %s: %w; choose another place with -o", path, err)
	}
	return out, nil
}

// writeWhole writes a file that has its name only once it is whole.
func writeWhole(path string, write func(io.Writer) error) error {
	out, err := createOutFile(path)
	if err != nil {
		return err
	}
	if err = write(out.writer()); err == nil {
		err = out.keep(path)
	}
	return errors.Join(err, out.close())
}

// descriptorPath matches the names of files that are already open, whose owners would not see a replacement.
var descriptorPath = regexp.MustCompile(`^/dev/std(out|err)$|^/(dev|proc/[^/]+)/fd/\d+$`)

func openOutFile(path string) (*outFile, error) {
	out := new(outFile)
	existing, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	dir, mode := filepath.Dir(resolved(path)), fs.FileMode(0o666)
	if existing != nil {
		if info, err := existing.Stat(); err == nil && info.Mode().IsRegular() && !descriptorPath.MatchString(path) {
			mode = info.Mode().Perm() // A private file stays private.
			existing.Close()
		} else {
			out.stream, dir = existing, os.TempDir()
		}
	}
	hidden := filepath.Join(dir, fmt.Sprintf(".ortrace-%d-%x", os.Getpid(), rand.Uint32()))
	if out.File, err = os.OpenFile(hidden, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err != nil {
		return nil, err
	}
	if out.stream != nil {
		return out, os.Remove(hidden)
	}
	// Under sudo the file is for whoever typed the command. Some file systems have no owners.
	uid, noUID := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, noGID := strconv.Atoi(os.Getenv("SUDO_GID"))
	if os.Geteuid() == 0 && noUID == nil && noGID == nil {
		_ = out.Chown(uid, gid)
	}
	return out, nil
}

// resolved follows symbolic links, which a rename would replace.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

func (o *outFile) writer() io.Writer {
	if o.stream != nil {
		return io.MultiWriter(o.File, o.stream)
	}
	return o.File
}

// content returns a path from which to read the file back, even if the command has removed it.
func (o *outFile) content() string {
	if o.replaced {
		return o.path
	}
	return fmt.Sprintf("/proc/self/fd/%d", o.Fd())
}

func (o *outFile) keep(path string) error {
	if o.stream != nil {
		return nil
	}
	o.path = o.Name() // Even under the wrong name, a trace is better than none.
	if err := os.Rename(o.Name(), resolved(path)); err != nil {
		return err
	}
	o.path = path
	return nil
}

// close removes the file unless it was kept.
func (o *outFile) close() error {
	if o.stream != nil {
		o.stream.Close()
	} else if o.path == "" {
		os.Remove(o.Name())
	}
	return o.Close()
}
