package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// outFile is a file being written. Until keep gives it its name it is a hidden
// neighbour, so that a run that never starts does not cost an earlier trace.
type outFile struct {
	*os.File
	// path is where the content can be read back from.
	path string
	// stream is set when the destination is a pipe or a device. Then File is a temporary copy.
	stream *os.File
	kept   bool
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

func openOutFile(path string) (*outFile, error) {
	out := new(outFile)
	existing, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	dir := filepath.Dir(resolved(path))
	if existing != nil {
		if info, err := existing.Stat(); err == nil && !info.Mode().IsRegular() {
			out.stream, dir = existing, os.TempDir()
		} else {
			existing.Close()
		}
	}
	out.path = filepath.Join(dir, fmt.Sprintf(".ortrace-%d-%x", os.Getpid(), rand.Uint32()))
	if out.File, err = os.OpenFile(out.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return nil, err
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

func (o *outFile) keep(path string) error {
	if o.stream != nil {
		return nil
	}
	o.kept = true // Even under the wrong name, a trace is better than none.
	if err := os.Rename(o.path, resolved(path)); err != nil {
		return err
	}
	o.path = path
	return nil
}

// close removes the file unless it was kept.
func (o *outFile) close() error {
	if o.stream != nil {
		o.stream.Close()
	}
	if !o.kept {
		os.Remove(o.path)
	}
	return o.Close()
}
