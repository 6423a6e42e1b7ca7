package tracee

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var errDisturbed = errors.New("the thread was killed or stopped meanwhile")

// advance lets a stopped thread run to its next stop, which nobody is shown.
// An interruption left over from a Freeze is passed over unless it is wanted.
func (t *Thread) advance(request int, interruption bool) bool {
	for {
		t.signal = 0
		if t.run(request) != nil {
			return false
		}
		status, ok := t.Process.loop.await(t.TID)
		if !ok {
			return false
		}
		t.arrive(status)
		if event(status) != unix.PTRACE_EVENT_STOP || interruption {
			return true
		}
	}
}

// Step runs one instruction, with no signal but its own fault coming between.
// If it reports false, the thread is in another stop, which the loop shows later.
// As any trap does, a step unblocks SIGTRAP and may reset its handler.
func (t *Thread) Step() bool {
	mask, faults := t.Mask(), faultSignals
	t.SetMask(mask | ^faults)
	if !t.advance(unix.PTRACE_SINGLESTEP, false) {
		return false
	}
	t.SetMask(t.Mask()&faults | mask&^faults)
	if t.signal == unix.SIGTRAP && t.stillStopped() && t.Siginfo().Code == trapStep {
		t.Suppress()
		return true
	}
	t.report()
	return false
}

// report has the loop show a status that came instead of the one expected.
func (t *Thread) report() {
	if t.stopped || t.status.Exited() || t.status.Signaled() {
		t.enqueue()
	}
}

// syscall has a stopped thread make a system call, and leaves it as it was.
func (t *Thread) syscall(c call, args ...uint64) error {
	// Leaving a vfork takes as long as the child likes, and a stop that is yet to be shown would be lost.
	e := event(t.status)
	cannotRun := e == unix.PTRACE_EVENT_VFORK || e == unix.PTRACE_EVENT_EXIT
	unshown := t.queued && e != unix.PTRACE_EVENT_STOP
	if t.Regs() == nil || cannotRun || unshown {
		return errDisturbed
	}
	at, err := t.Process.findSyscall(t.regs.compat())
	if err != nil {
		return err
	}
	signal, info, mask, listen := t.signal, t.Siginfo(), t.Mask(), t.listen
	stopSeen := false
	toSyscallStop := func() bool {
		for t.advance(unix.PTRACE_SYSCALL, false) {
			if t.signal != unix.SIGSTOP { // It cannot be blocked, and is raised again below.
				return t.signal == unix.SIGTRAP|0x80
			}
			stopSeen = true
		}
		return false
	}
	t.SetMask(^uint64(0))
	// A stop inside a system call is left first, or that call's result would overwrite a register.
	ok := (e == 0 || e == unix.PTRACE_EVENT_STOP || toSyscallStop()) && t.Regs() != nil
	saved := t.regs
	if ok {
		t.regs.prepareCall(at, c, args...)
		t.Changed()
		entered := toSyscallStop()
		ok = entered && toSyscallStop() && t.Regs() != nil
	}
	t.SetMask(mask)
	if stopSeen {
		_ = unix.Tgkill(t.Process.PID, t.TID, unix.SIGSTOP)
	}
	if !ok {
		t.report()
		return errDisturbed
	}
	result := t.regs.result()
	t.regs = saved
	t.Changed()
	// Only on its way through the signal code does the kernel restart a call that was interrupted.
	if t.Interrupt() != nil || !t.advance(unix.PTRACE_CONT, true) {
		return errDisturbed
	}
	if event(t.status) != unix.PTRACE_EVENT_STOP {
		t.enqueue()
		return errDisturbed
	}
	t.listened = listen
	if signal != 0 {
		t.Resend(info)
	}
	if result < 0 {
		return unix.Errno(-result)
	}
	return nil
}

// findSyscall finds the bytes of a system-call instruction in the program's code, where the vDSO always has some.
func (p *Process) findSyscall(is32 bool) (uint64, error) {
	if p.syscallAt != 0 {
		return p.syscallAt, nil
	}
	maps, err := os.ReadFile(procPath(p.liveTID(), "maps"))
	if err != nil {
		return 0, err
	}
	lines := strings.Split(string(maps), "\n")
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.HasSuffix(line, "[vdso]") }); i >= 0 {
		lines[0], lines[i] = lines[i], lines[0]
	}
	for _, line := range lines {
		var start, end uint64
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &mode); err != nil || mode != "r-xp" {
			continue
		}
		code := make([]byte, min(end-start, 1<<20))
		n, _ := p.Memory().ReadAt(code, int64(start))
		if i := bytes.Index(code[:n], syscallInstruction(is32)); i >= 0 && i%codeAlignment == 0 {
			p.syscallAt = start + uint64(i)
			return p.syscallAt, nil
		}
	}
	return 0, errors.New("the program has no system-call instruction")
}

// scratch returns the address of size unused bytes on the stopped thread's stack.
func (t *Thread) scratch(size int) uint64 { return (t.regs.SP() - redZone - uint64(size)) &^ 15 }

// action reads the process's sigaction for a signal onto the thread's stack.
func (t *Thread) action(signal unix.Signal) (addr uint64, handler, flags uint64, err error) {
	r := t.Regs()
	if r == nil {
		return 0, 0, 0, errDisturbed
	}
	var words [2][8]byte
	addr, size := t.scratch(32), r.Arch().WordSize
	err = t.syscall(sysSigaction, uint64(signal), 0, addr, sigsetSize)
	for i := 0; i < len(words) && err == nil; i++ {
		_, err = t.Process.Memory().ReadAt(words[i][:size], int64(addr)+int64(i*size))
	}
	return addr, binary.LittleEndian.Uint64(words[0][:]), binary.LittleEndian.Uint64(words[1][:]), err
}

// Handler returns the process's handler for a signal, and whether one delivery resets it.
func (t *Thread) Handler(signal unix.Signal) (handler uint64, once bool, err error) {
	_, handler, flags, err := t.action(signal)
	return handler, flags&saResetHand != 0, err
}

// SetHandler sets the process's handler for a signal, and keeps its flags and mask.
func (t *Thread) SetHandler(signal unix.Signal, handler uint64) error {
	addr, _, _, err := t.action(signal)
	if err != nil {
		return err
	}
	word := binary.LittleEndian.AppendUint64(nil, handler)[:t.regs.Arch().WordSize]
	if _, err := t.Process.Memory().WriteAt(word, int64(addr)); err != nil {
		return err
	}
	return t.syscall(sysSigaction, uint64(signal), addr, 0, sigsetSize)
}

// ExecAgain has a thread in its Exec stop execute path as soon as it goes on, with the same arguments and environment.
func (t *Thread) ExecAgain(path string) error {
	if t.Regs() == nil {
		return errDisturbed
	}
	at, err := t.Process.findSyscall(t.regs.compat())
	if err != nil {
		return err
	}
	word, name := uint64(t.regs.Arch().WordSize), t.scratch(len(path)+1)
	argc := t.words(t.regs.SP(), 1, int(word))
	if argc == nil || !t.Store([]byte(path+"\x00"), name) {
		return errDisturbed
	}
	// The first execve has to return, or its result would overwrite the number of the second.
	if event(t.status) == unix.PTRACE_EVENT_EXEC && !t.advance(unix.PTRACE_SYSCALL, false) || t.Regs() == nil {
		return errDisturbed
	}
	t.Suppress()
	argv := t.regs.SP() + word
	t.regs.prepareCall(at, sysExecve, name, argv, argv+(argc[0]+1)*word)
	t.Changed()
	return nil
}

// DropPages is for a forked child that has not run yet. It gives pages of a file their first contents back, even
// in a process whose memory is out of reach.
func (t *Thread) DropPages(pages []uint64) error {
	if t.Regs() == nil {
		return errDisturbed
	}
	t.Process.syscallAt = t.regs.PC() - syscallSize
	for _, page := range pages {
		if err := t.syscall(sysMadvise, page, uint64(os.Getpagesize()), unix.MADV_DONTNEED); err != nil && !errors.Is(err, unix.ENOMEM) {
			return err
		}
	}
	return nil
}
