package tracee

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"golang.org/x/sys/unix"
)

// command is the launched process, which is the loop's child as well as its tracee.
type command struct {
	pid      int
	executed bool
	untraced bool
	stopped  bool
	tell     func(stopped bool)
}

func (c *command) is(t *Thread) bool { return c != nil && t.TID == c.pid }

func (c *command) jobControl(t *Thread, stopped bool) {
	if c == nil || t.Process.PID != c.pid || c.stopped == stopped {
		return
	}
	// An interruption of a thread that has yet to join the stop is no continuation.
	if !stopped && !t.listened && !t.released {
		return
	}
	c.stopped = stopped
	if c.tell != nil {
		c.tell(stopped)
	}
}

// ExecError is a failure of the command's execve.
type ExecError struct {
	Path  string
	Errno syscall.Errno
}

func (e *ExecError) Error() string { return "cannot run " + e.Path + ": " + e.Errno.Error() }
func (e *ExecError) Unwrap() error { return e.Errno }

// Launch starts a command and returns once its Exec stop has been shown, or else with an error such as [*ExecError].
func (l *Loop) Launch(cmd *backend.Command) (pid int, err error) {
	err = errors.New("the tracer is closed")
	l.Do(func() { pid, err = l.launch(cmd) })
	return pid, err
}

// The child is forked by hand, because os/exec can neither wait to be seized nor
// pass on ignored signals. It may not touch Go's runtime, so all it does is run
// a script of system calls that was prepared for it.
func (l *Loop) launch(cmd *backend.Command) (int, error) {
	var s script
	defer s.close()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socketpair", err)
	}
	ours := pair[0]
	s.descriptors = append(s.descriptors, pair[:]...)
	if err := s.prepare(cmd, ours, pair[1]); err != nil {
		return 0, err
	}
	mask := sigmask(unix.SIG_SETMASK, ^uint64(0))
	child, errno := forkAndRun(s.steps, uintptr(pair[1]))
	sigmask(unix.SIG_SETMASK, mask)
	if errno != 0 {
		return 0, os.NewSyscallError("fork", errno)
	}
	pid := int(child)
	if err := seize(pid, (&Process{PID: pid, loop: l}).options(pid, false)); err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
		l.await(pid)
		if status, _ := ReadStatus(os.Getpid()); status.Tracer != 0 {
			return 0, fmt.Errorf("cannot trace the command: ortrace is itself being traced, by thread %d", status.Tracer)
		}
		// Not wrapped: an errno would read as a failure of execve.
		return 0, errors.New(refused(pid, err).Error())
	}
	if err := actAs(cmd.User); err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
		l.await(pid)
		return 0, fmt.Errorf("cannot act as the command's user: %s", err.Error())
	}
	l.command = &command{pid: pid, tell: cmd.Stopped}
	l.addProcess(pid).addThread(pid)
	_, _ = unix.Write(ours, []byte{0}) // A child that is dead is reported below.
	for !l.command.executed && l.processes[pid] != nil && l.collect() {
		for len(l.queue) > 0 {
			l.dispatchNext()
		}
	}
	if l.command.executed {
		return pid, nil
	}
	l.command = nil
	var report failure
	if n, _, _ := unix.Recvfrom(ours, unsafe.Slice((*byte)(unsafe.Pointer(&report)), unsafe.Sizeof(report)), unix.MSG_DONTWAIT); n <= 0 {
		return 0, fmt.Errorf("%s was killed before it started", cmd.Path)
	}
	return 0, s.steps[report.step].explain(syscall.Errno(report.errno))
}

// actAs gives ortrace the effective ids of the command's user, if it could not read the command otherwise.
// That is so for root without CAP_SYS_PTRACE, as in a container.
func actAs(user *syscall.Credential) error {
	if user == nil || MayTraceAnyone() {
		return nil
	}
	return errors.Join(syscall.Setegid(int(user.Gid)), syscall.Seteuid(int(user.Uid)))
}

type step struct {
	trap    uintptr
	args    [4]uintptr
	explain func(syscall.Errno) error
}

// failure is what the child writes before it gives up.
type failure struct{ step, errno uintptr }

type script struct {
	steps       []step
	pinned      runtime.Pinner
	descriptors []int
}

func (s *script) add(explain func(syscall.Errno) error, trap uintptr, args ...uintptr) {
	next := step{trap: trap, explain: explain}
	copy(next.args[:], args)
	s.steps = append(s.steps, next)
}

func pin[T any](s *script, p *T) uintptr {
	s.pinned.Pin(p)
	return uintptr(unsafe.Pointer(p))
}

func (s *script) close() {
	s.pinned.Unpin()
	for _, fd := range s.descriptors {
		_ = unix.Close(fd)
	}
}

func (s *script) prepare(cmd *backend.Command, ours, theirs int) error {
	// Only the error of execve wraps its errno, which decides between the statuses 126 and 127.
	doing := func(what string) func(syscall.Errno) error {
		return func(errno syscall.Errno) error { return fmt.Errorf("cannot %s: %s", what, errno.Error()) }
	}
	path, pathErr := syscall.BytePtrFromString(cmd.Path)
	dir, dirErr := syscall.BytePtrFromString(cmd.Dir)
	args, argsErr := syscall.SlicePtrFromStrings(cmd.Args)
	env, envErr := syscall.SlicePtrFromStrings(cmd.Env)
	if errors.Join(pathErr, dirErr, argsErr, envErr) != nil {
		return errors.New("the command or its environment contains a NUL byte")
	}

	s.add(doing("start the command"), unix.SYS_CLOSE, uintptr(ours))
	s.add(doing("start the command"), unix.SYS_READ, uintptr(theirs), pin(s, new(byte)), 1)
	for target, file := range []*os.File{cmd.Stdin, cmd.Stdout, cmd.Stderr} {
		if file == nil {
			s.add(doing("close a standard stream"), unix.SYS_CLOSE, uintptr(target))
			continue
		}
		// The copy keeps one stream from overwriting the source of another.
		fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 3)
		if err != nil {
			return fmt.Errorf("cannot pass on %s: %s", file.Name(), err.Error())
		}
		s.descriptors = append(s.descriptors, fd)
		s.add(doing("pass on "+file.Name()), unix.SYS_DUP3, uintptr(fd), uintptr(target))
	}
	s.add(doing("restore the limit on open files"), unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, pin(s, new(inheritedFileLimit())))
	if user := cmd.User; user != nil {
		become := doing(fmt.Sprintf("run the command as uid %d", user.Uid))
		if !user.NoSetGroups {
			groups := append([]uint32{0}, user.Groups...)
			s.add(become, unix.SYS_SETGROUPS, uintptr(len(user.Groups)), pin(s, &groups[0])+unsafe.Sizeof(groups[0]))
		}
		s.add(become, unix.SYS_SETGID, uintptr(user.Gid))
		s.add(become, unix.SYS_SETUID, uintptr(user.Uid))
	}
	if cmd.Dir != "" {
		s.add(doing("enter "+cmd.Dir), unix.SYS_CHDIR, pin(s, dir))
	}
	actions := [2]uintptr{pin(s, &sigaction{}), pin(s, &sigaction{handler: SigIgn})}
	signals := doing("set the command's signals")
	for signal := unix.Signal(1); signal <= maxSignal; signal++ {
		if signal != unix.SIGKILL && signal != unix.SIGSTOP {
			s.add(signals, unix.SYS_RT_SIGACTION, uintptr(signal), actions[cmd.Signals.Ignored>>(signal-1)&1], 0, sigsetSize)
		}
	}
	s.add(signals, unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, pin(s, new(cmd.Signals.Blocked)), 0, sigsetSize)
	s.add(func(errno syscall.Errno) error { return &ExecError{cmd.Path, errno} },
		unix.SYS_EXECVE, pin(s, path), pin(s, &args[0]), pin(s, &env[0]))
	return nil
}

// forkAndRun returns only in the parent. The child has one thread and a copy of
// a runtime that counts on the others: it must not grow its stack or allocate.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkAndRun(steps []step, socket uintptr) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	for i := range steps {
		s := &steps[i]
		n, _, errno := syscall.RawSyscall6(s.trap, s.args[0], s.args[1], s.args[2], s.args[3], 0, 0)
		// An empty read means that the parent died before it gave the word.
		if errno != 0 || s.trap == unix.SYS_READ && n == 0 {
			report := failure{uintptr(i), uintptr(errno)}
			_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, socket, uintptr(unsafe.Pointer(&report)), unsafe.Sizeof(report), 0, 0, 0)
			break
		}
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 127, 0, 0, 0, 0, 0)
	}
}
