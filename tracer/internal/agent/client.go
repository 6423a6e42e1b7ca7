package agent

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/ortrace/ortrace/tracer/internal/ptrace"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"golang.org/x/sys/unix"
)

// Job is a request with the things that stay on the client's side.
type Job struct {
	Request
	Output io.Writer
	// Files are the command's standard streams. Nil stands for the client's own.
	Files       [3]*os.File
	Signals     <-chan os.Signal
	Checkpoints <-chan os.Signal
}

// Do has an agent carry out the job, and returns when the trace is finished.
func (j *Job) Do(ctx context.Context, updated func(Update)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if j.Signals != nil {
		watchSenders()
		tracee.IgnoreLibcSignals()
	}
	output, written, err := outputFile(j.Output)
	if err != nil {
		return err
	}
	if j.Verb == Run && j.Backend != "ebpf" {
		var waking sync.WaitGroup
		waking.Go(ptrace.WakePerf)
		defer waking.Wait()
	}
	pid, socket, err := j.start(output)
	if err != nil {
		return errors.Join(fmt.Errorf("cannot start the tracing agent: %w", err), written())
	}
	defer socket.Close()
	over := make(chan struct{})
	defer close(over)
	go j.send(ctx, gob.NewEncoder(socket), over)

	decoder := gob.NewDecoder(socket)
	var update, started Update
	for update.Done == nil {
		update = Update{}
		if decoder.Decode(&update) != nil {
			how := wait(pid)
			for _, pid := range started.Breakpoints {
				ptrace.Rescue(pid)
			}
			return errors.Join(fmt.Errorf("the tracing agent ended unexpectedly: %s", how), written())
		}
		if update.Started != 0 {
			started = update
		}
		if update.Done != nil {
			if err := written(); err != nil && update.Done.Exec == 0 {
				update.Done.Error = "cannot write the trace: " + err.Error()
			}
		}
		updated(update)
	}
	// The kernel takes its time to remove uprobes, which concerns nobody once the command has ended.
	if j.Verb == Run && update.Done.Lingers {
		go wait(pid)
	} else {
		wait(pid)
	}
	switch done := update.Done; {
	case done.Exec != 0:
		return &exec.Error{Name: j.Command.Args[0], Err: done.Exec}
	case done.Error != "":
		return errors.New(done.Error)
	}
	return nil
}

// send ignores errors: an agent that is gone shows on the reading side.
func (j *Job) send(ctx context.Context, encoder *gob.Encoder, over <-chan struct{}) {
	if j.Verb == Run {
		j.Command.Signals = tracee.Inherited() // This takes about as long as the agent does to start.
		for fd, file := range j.Files {
			j.Command.Closed[fd] = file == nil && !survivesExec(fd)
		}
	}
	_ = encoder.Encode(j.Request)
	for end, signals, checkpoints := ctx.Done(), j.Signals, j.Checkpoints; ; {
		select {
		case received, open := <-signals:
			if !open {
				signals = nil
			} else if number, ok := received.(syscall.Signal); ok {
				_ = encoder.Encode(order{Signal: number, From: senderOf(number)})
			}
		case _, open := <-checkpoints:
			if !open {
				checkpoints = nil
			} else {
				_ = encoder.Encode(order{Checkpoint: true})
			}
		case <-end:
			end = nil
			_ = encoder.Encode(order{})
		case <-over:
			return
		}
	}
}

// outputFile returns a file for the agent to write, and a function that waits until w has it all.
func outputFile(w io.Writer) (*os.File, func() error, error) {
	if file, ok := w.(*os.File); ok {
		return file, func() error { return nil }, nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(w, reader)
		reader.Close()
		copied <- err
	}()
	return writer, func() error { writer.Close(); return <-copied }, nil
}

const closedFD = ^uintptr(0)

func (j *Job) start(output *os.File) (pid int, socket *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, err
	}
	defer unix.Close(pair[1])
	socket = os.NewFile(uintptr(pair[0]), "agent")

	// Inherited descriptors keep their numbers, so the agent's own two go in the first holes.
	files := []uintptr{cmp.Or(j.Files[0], os.Stdin).Fd(), cmp.Or(j.Files[1], os.Stdout).Fd(), cmp.Or(j.Files[2], os.Stderr).Fd()}
	highest := max(pair[1], int(output.Fd()), int(slices.Max(files)))
	for _, fd := range inherited() {
		// ForkExec needs a few numbers above all that it is given, which the limit on open files may not allow.
		// It leaves alone what lies beyond them.
		const scratch = 16
		if fd > highest+scratch {
			break
		}
		highest = max(highest, fd)
		for len(files) <= fd {
			files = append(files, closedFD)
		}
		files[fd] = uintptr(fd)
	}
	files = append(files, closedFD, closedFD)
	socketFD := slices.Index(files[3:], closedFD) + 3
	files[socketFD] = uintptr(pair[1])
	outputFD := slices.Index(files[3:], closedFD) + 3
	files[outputFD] = output.Fd()

	pid, err = syscall.ForkExec("/proc/self/exe", []string{"ortrace-agent"}, &syscall.ProcAttr{
		Env:   append([]string{fmt.Sprintf("%s=%d,%d", variable, socketFD, outputFD)}, os.Environ()...),
		Files: files,
		// A command belongs in its caller's job. Otherwise the agent leaves it, to survive a kill of the whole job.
		Sys: &syscall.SysProcAttr{Setsid: j.Verb != Run},
	})
	if err != nil {
		socket.Close()
	}
	if errors.Is(err, unix.ENOEXEC) {
		err = fmt.Errorf("the kernel cannot run ortrace's own file: %w", tracee.ErrEmulated)
	}
	return pid, socket, err
}

// inherited lists the descriptors above the standard streams that survive an exec, in order.
func inherited() []int {
	entries, _ := os.ReadDir("/proc/self/fd")
	var fds []int
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if fd > 2 && survivesExec(fd) {
			fds = append(fds, fd)
		}
	}
	slices.Sort(fds)
	return fds
}

func survivesExec(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

// wait reaps the agent and says how it ended.
func wait(pid int) string {
	process, _ := os.FindProcess(pid) // This cannot fail on Unix.
	state, err := process.Wait()
	if err != nil {
		return err.Error()
	}
	return state.String()
}
