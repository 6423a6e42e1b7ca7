package tracee

import (
	"io"
	"unsafe"

	"github.com/ortrace/ortrace/symbolize/arch"
	"golang.org/x/sys/unix"
)

var host = arch.Host()

// Memory is the memory of a process, by address, whatever its protection. It
// stays usable when the process makes itself undumpable or its leader exits, and
// lasts until the process execs, ends or is let go.
type Memory struct {
	fd    int
	err   error
	users int
	loop  *Loop
}

// Memory returns the process's memory. If that is out of reach, every access fails.
func (p *Process) Memory() *Memory {
	if p.memory == nil {
		path := procPath(p.liveTID(), "mem")
		fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			fd, err = unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		}
		p.memory = &Memory{fd: fd, err: err, users: 1, loop: p.loop}
	}
	return p.memory
}

// liveTID returns a thread through which /proc shows the process: a leader that has exited has no memory.
func (p *Process) liveTID() int {
	tid := p.PID
	for _, t := range p.threads {
		if t.stopped {
			return t.TID
		}
		if !t.exiting {
			tid = t.TID
		}
	}
	return tid
}

func (m *Memory) share() *Memory {
	m.users++
	return m
}

func (p *Process) closeMemory() {
	if m := p.memory; m != nil {
		m.users--
		if m.users == 0 && m.err == nil {
			_ = unix.Close(m.fd)
			m.err = unix.ESRCH
		}
		p.memory = nil
	}
}

// Shared reports whether another traced process has the same memory, as after vfork.
func (m *Memory) Shared() bool { return m.users > 1 }

// Err returns why the memory is out of reach, or nil.
func (m *Memory) Err() error { return m.err }

// ReadAt implements io.ReaderAt.
func (m *Memory) ReadAt(b []byte, addr int64) (int, error) {
	return m.transfer(unix.SYS_PREAD64, b, addr)
}

// WriteAt implements io.WriterAt. A write to code makes a private copy of its page.
func (m *Memory) WriteAt(b []byte, addr int64) (int, error) {
	n, err := m.transfer(unix.SYS_PWRITE64, b, addr)
	if err == nil || m.err != nil {
		return n, err
	}
	// Hardened kernels and gVisor refuse to write read-only pages through /proc. Ptrace
	// can, but takes a thread that is stopped, and fails for an undumpable process.
	for _, t := range m.loop.threads {
		if t.stopped && t.Process.memory == m {
			return unix.PtracePokeText(t.TID, uintptr(addr), b)
		}
	}
	return n, err
}

func (m *Memory) transfer(trap uintptr, b []byte, addr int64) (int, error) {
	if m.err != nil || len(b) == 0 {
		return 0, m.err
	}
	offset := uintptr(host.Untagged(uint64(addr)))
	n, _, errno := unix.RawSyscall6(trap, uintptr(m.fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), offset, 0, 0)
	switch {
	case errno != 0:
		return 0, errno
	case int(n) < len(b):
		return int(n), io.ErrUnexpectedEOF
	}
	return len(b), nil
}

// Load reads memory as the thread itself would, and reports whether it could.
func (t *Thread) Load(b []byte, addr uint64) bool {
	return t.access(unix.SYS_PROCESS_VM_READV, unix.SYS_PREAD64, b, addr)
}

// Store writes memory as the thread itself would, and reports whether it could.
func (t *Thread) Store(b []byte, addr uint64) bool {
	return t.access(unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PWRITE64, b, addr)
}

func (t *Thread) access(checked, forced uintptr, b []byte, addr uint64) bool {
	local := unix.Iovec{Base: &b[0], Len: uint64(len(b))}
	remote := unix.RemoteIovec{Base: uintptr(addr), Len: len(b)}
	n, _, errno := unix.RawSyscall6(checked, uintptr(t.TID), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	// The call is refused for an undumpable process, and by some containers.
	if errno == unix.EPERM || errno == unix.ENOSYS {
		_, err := t.Process.Memory().transfer(forced, b, int64(addr))
		return err == nil
	}
	return errno == 0 && int(n) == len(b)
}
