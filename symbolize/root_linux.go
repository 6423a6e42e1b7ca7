package symbolize

import (
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// openIn opens path as a process with that root would: an absolute symbolic
// link stays under the root, where a plain open would follow it on the host.
func openIn(root, path string) (*os.File, error) {
	if root == "" {
		return openFile(path)
	}
	name := filepath.Join(root, path)
	dir, err := unix.Open(root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: root, Err: err}
	}
	defer unix.Close(dir)
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK, Resolve: unix.RESOLVE_IN_ROOT})
	switch err {
	case nil:
		return os.NewFile(uintptr(fd), name), nil
	case unix.ENOSYS, unix.EPERM, unix.EAGAIN, unix.EXDEV:
		// Linux before 5.6, a seccomp filter, a concurrent rename, or a path through /proc/self/fd.
		return openFile(name)
	}
	return nil, &os.PathError{Op: "open", Path: name, Err: err}
}

// isDeleted reports whether an open file has lost its last name.
func isDeleted(file *os.File) bool {
	info, err := file.Stat()
	return err != nil || info.Sys().(*syscall.Stat_t).Nlink == 0
}
